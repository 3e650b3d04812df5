// Package wire is what agents and nodes say to each other: control messages,
// tickets and stream headers. It holds formats only.
package wire

import "slices"

// Kind says what lives at a leaf of the tree of names.
type Kind string

// The kinds of relay endpoint.
const (
	KindStream    Kind = "stream"
	KindDatagram  Kind = "datagram"
	KindHTTP      Kind = "http"
	KindOneWay    Kind = "one-way"
	KindMulticast Kind = "multicast"
	KindHybrid    Kind = "hybrid-connection"
)

// The kinds of broker entity.
const (
	KindQueue  Kind = "queue"
	KindTopic  Kind = "topic"
	KindHub    Kind = "hub"
	KindBuffer Kind = "buffer"
)

// EndpointKinds returns those that are served by listeners and not by the broker.
func EndpointKinds() []Kind {
	return []Kind{KindStream, KindDatagram, KindHTTP, KindOneWay, KindMulticast, KindHybrid}
}

// IsEndpoint reports whether k is one of EndpointKinds.
func (k Kind) IsEndpoint() bool { return slices.Contains(EndpointKinds(), k) }
