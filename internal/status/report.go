// Package status lets running agents say what they are doing. Each one serves a
// Report on a Unix socket, in a folder that only its user can enter.
package status

import (
	"time"

	"example.com/halfway/internal/agent"
)

// Report is one process at one moment.
type Report struct {
	PID     int       `json:"pid"`
	Command string    `json:"command"`
	User    string    `json:"user,omitempty"`
	Started time.Time `json:"started,omitzero"`

	Connected bool   `json:"connected"`
	Node      string `json:"node,omitempty"`
	// Error says why the node is not connected, or why the process gave no report.
	Error string `json:"error,omitempty"`

	Config string `json:"config,omitempty"`
	// ConfigError says why the file's latest version is not the one in use.
	ConfigError string `json:"configError,omitempty"`

	Entries []Entry `json:"entries"`
}

// Node is what knows the state of a control channel.
type Node interface {
	Node() (address string, err error)
}

// Of returns a report on entries that share a control channel.
func Of(node Node, entries []Entry) Report {
	address, err := node.Node()
	report := Report{Connected: err == nil, Node: address, Entries: append([]Entry{}, entries...)}
	if err != nil {
		report.Error = err.Error()
	}
	return report
}

// The kinds of entries, which are named after their commands.
const (
	Expose  = "expose"
	Connect = "connect"
	Proxy   = "proxy"
	Listen  = "listen"
)

// The states of entries.
const (
	Starting = "starting"
	Ready    = "ready"
	Waiting  = "waiting" // started, but without its registration or a listener to reach
	Failed   = "failed"  // and being retried
	Draining = "draining"
)

// Entry is one name that a process serves or reaches.
type Entry struct {
	Kind string `json:"kind"`
	Path string `json:"path"`
	// Address is the target, or the local address.
	Address string `json:"address,omitempty"`
	// Public is where callers without an agent find it.
	Public string `json:"public,omitempty"`
	State  string `json:"state"`
	Error  string `json:"error,omitempty"`

	// Route, Carrier and RoundTrip are those of the link that is worst off.
	Route     string        `json:"route,omitempty"`
	Carrier   string        `json:"carrier,omitempty"`
	RoundTrip time.Duration `json:"roundTripNanos"`
	Streams   int           `json:"streams"`
	agent.Status
}

// With returns e with its links, and their summary.
func (e Entry) With(status agent.Status) Entry {
	rank := map[string]int{agent.RouteDown: 1, agent.RouteDirect: 2, agent.RouteRelayed: 3}
	e.Status = status
	e.Links = append([]agent.LinkStatus{}, status.Links...)
	for _, link := range e.Links {
		e.Streams += link.Streams
		if rank[link.Route] > rank[e.Route] || link.Route == e.Route && link.RoundTrip > e.RoundTrip {
			e.Route, e.Carrier, e.RoundTrip = link.Route, link.Carrier, link.RoundTrip
		}
	}
	return e
}
