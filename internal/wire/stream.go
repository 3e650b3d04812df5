package wire

import "net/netip"

// Version is that of the control messages, the link and the stream header.
const Version = 1

// Purpose says what a stream is for. A listener resets one that it does not know.
type Purpose string

// The purposes.
const (
	PurposePayload Purpose = ""       // whatever the endpoint's kind carries
	PurposeDirect  Purpose = "direct" // the agents arrange a direct path
)

// StreamHeader opens a stream. It is sent as JSON.
type StreamHeader struct {
	Version int     `json:"v"`
	Purpose Purpose `json:"purpose,omitempty"`
	// Confirm asks the listener to say when the stream has reached its target.
	Confirm bool `json:"confirm,omitempty"`
	// Source and Destination are those of a caller without an agent. A listener
	// believes them only from the node.
	Source      netip.AddrPort `json:"source,omitzero"`
	Destination netip.AddrPort `json:"destination,omitzero"`
}
