package rig

import (
	"bytes"
	"encoding/json"
	"net"
	"slices"
	"sync"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
)

// Consumer is `halfway connect`, ready, with the time of each of its events.
type Consumer struct {
	*testbed.Process
	Address string // on its host's loopback

	rig    *Rig
	host   natlab.Host
	events *eventLog
}

// Event is a line that a consumer printed.
type Event struct {
	Event, Address, Route string
	At                    time.Time `json:"-"`
}

type eventLog struct {
	mu      sync.Mutex // guards the rest
	partial []byte
	events  []Event
}

func (l *eventLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, p...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		event := Event{At: time.Now()}
		if err := json.Unmarshal(line, &event); err != nil {
			return 0, err
		}
		l.partial, l.events = rest, append(l.events, event)
	}
}

func (l *eventLog) named(name string) []Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.events), func(e Event) bool { return e.Event != name })
}

// Connect runs `halfway connect` as client on host, logging in detail.
func (r *Rig) Connect(client testbed.Client, host natlab.Host, path string, flags ...string) *Consumer {
	r.t.Helper()
	c := &Consumer{rig: r, host: host, events: &eventLog{}}
	command := r.Move(client, host).Command(append([]string{"connect", path, "--json", "--verbose"}, flags...)...)
	command.Stdout = c.events
	c.Process = testbed.Start(r.t, command)
	testbed.Eventually(r.t, "the consumer is ready", func() bool { return len(c.events.named("ready")) > 0 })
	c.Address = c.events.named("ready")[0].Address
	return c
}

// Dial opens a connection through the tunnel, until the test ends.
func (c *Consumer) Dial() net.Conn {
	c.rig.t.Helper()
	conn, err := c.rig.Dial(c.host, "tcp", c.Address)
	c.rig.Must(err)
	c.rig.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Routes returns the route events so far.
func (c *Consumer) Routes() []Event { return c.events.named("route") }

// Route returns the latest route, or "".
func (c *Consumer) Route() string {
	routes := c.Routes()
	if len(routes) == 0 {
		return ""
	}
	return routes[len(routes)-1].Route
}

// AwaitRoute waits until route is in use.
func (c *Consumer) AwaitRoute(route string) {
	c.rig.t.Helper()
	testbed.Eventually(c.rig.t, "the route is "+route, func() bool { return c.Route() == route })
}
