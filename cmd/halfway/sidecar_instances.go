package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/status"
)

// exposeEntry is a running [[expose]].
type exposeEntry struct {
	*exposure
	app          *app
	path, target string
	public       bool
}

func (e *exposeEntry) Announce(context.Context) {
	ready := e.ready(e.path, e.target, e.public)
	_ = e.app.print(ready, func(w io.Writer) {
		line := fmt.Sprintf("Serving %s from %s", e.path, e.target)
		if ready.Address != e.path {
			line += ", public at " + ready.Address
		}
		if ready.Inspector != "" {
			line += ", inspector at " + ready.Inspector
		}
		fmt.Fprintf(w, "%s (fingerprint %s)\n", printable(line), ready.Fingerprint)
	})
}

func (e *exposeEntry) Status() status.Entry {
	return listenerEntry(status.Expose, e.path, e.target, e.Endpoint)
}

// Shutdown closes the inspector first, since a successor may need its port.
func (e *exposeEntry) Shutdown(ctx context.Context) {
	e.inspector.Close()
	e.Endpoint.Shutdown(ctx)
}

// connectEntry is a running [[connect]].
type connectEntry struct {
	*client.Client
	forwarder *client.Forwarder
	app       *app
	path      string
}

func (e *connectEntry) Announce(ctx context.Context) {
	announceForwarder(e.app, e.forwarder, e.path)
	for link := range e.forwarder.Routes(ctx) {
		route := event{Event: "route", Path: e.path, Address: e.forwarder.Addr().String(), Route: link.Route, Carrier: link.Carrier}
		_ = e.app.printLine(route, "Route to %s: %s (%s)", e.path, link.Route, link.Carrier)
	}
}

func (e *connectEntry) Status() status.Entry {
	return clientEntry(status.Connect, e.path, e.forwarder.Addr().String(), e.forwarder.Status())
}

func (e *connectEntry) Shutdown(ctx context.Context) {
	e.forwarder.Shutdown(ctx)
	e.Client.Shutdown(ctx)
}

// localAddress lets an entry that took a free port have it again with new credentials.
type localAddress struct {
	mu   sync.Mutex
	text string
}

func (l *localAddress) get() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text
}

func (l *localAddress) keep(bound net.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = bound.Network() + "://" + bound.String()
}
