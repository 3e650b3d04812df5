package agent

import (
	"time"

	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// LinkStatus is one link at one moment.
type LinkStatus struct {
	// Route is "relayed", "direct", or "down" while the link has no carrier.
	Route string `json:"route"`
	// Carrier is "spliced", "websocket", "tcp" or "quic".
	Carrier string `json:"carrier,omitempty"`
	// Peer is the name of the other end's key; it is empty for the node.
	Peer      string        `json:"peer,omitempty"`
	RoundTrip time.Duration `json:"roundTripNanos"`
	Streams   int           `json:"streams"`
	Sent      int64         `json:"sentBytes"`
	Received  int64         `json:"receivedBytes"`
}

// The values of LinkStatus.Route.
const (
	RouteRelayed = "relayed"
	RouteDirect  = "direct"
	RouteDown    = "down"
)

func statusOf(link *relay.Link, peer wire.Peer) LinkStatus {
	s, route := link.Status(), RouteRelayed
	if s.Route == relay.RouteNone {
		route = RouteDown
	} else if s.Route.Direct() {
		route = RouteDirect
	}
	return LinkStatus{route, string(s.Route), peer.Key, s.RoundTrip, s.Streams, s.Sent, s.Received}
}

// Status is an endpoint's links, with the traffic of those that have ended too.
type Status struct {
	Links    []LinkStatus `json:"links"`
	Sent     int64        `json:"sentBytes"`
	Received int64        `json:"receivedBytes"`
}

func (s *Status) count(link LinkStatus) {
	s.Sent, s.Received = s.Sent+link.Sent, s.Received+link.Received
}
