package wire

import (
	"encoding/json"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
)

// Limits of the control channel.
const (
	MaxRequest = 64 << 10 // from an agent
	MaxMessage = 1 << 20  // from a node
	// Heartbeat is how often an agent pings. Either side gives up after Silence.
	Heartbeat = 10 * time.Second
	Silence   = 2*Heartbeat + 5*time.Second
)

// MessageType says which fields of a Message are set. An agent ignores a type that
// it does not know, and a node refuses one.
type MessageType string

// Requests from an agent. Each has an ID, and gets a TypeReply with the same.
const (
	TypeListen    MessageType = "listen"    // Path, Instance, Listen; replied with Public
	TypeDrain     MessageType = "drain"     // Instance
	TypeUnlisten  MessageType = "unlisten"  // Instance
	TypeResolve   MessageType = "resolve"   // Path; replied with Endpoint, and later one TypeChanged
	TypeIntroduce MessageType = "introduce" // Path, Instance, Fingerprint; replied with Ticket
	TypePing      MessageType = "ping"
	TypeWatch     MessageType = "watch" // Credential; no ID and no reply, but perhaps TypeRevoked
)

// Messages from a node.
const (
	TypeWelcome MessageType = "welcome" // Welcome; first, and again when it changes
	TypeReply   MessageType = "reply"   // ID, and Error or what the request names
	TypeOffer   MessageType = "offer"   // Instance, Ticket, Peer: a consumer is waiting
	TypeChanged MessageType = "changed" // Path
	TypeRevoked MessageType = "revoked" // Credential, Error
	TypeDropped MessageType = "dropped" // Instance: listen again
	// TypeGoodbye is last. Its Error is a refusal of the agent's key, or says that
	// the node is shutting down.
	TypeGoodbye MessageType = "goodbye"
)

// Message is one WebSocket text message on the control channel.
type Message struct {
	Version int          `json:"v"`
	Type    MessageType  `json:"type"`
	ID      uint64       `json:"id,omitempty"`
	Error   *fault.Error `json:"error,omitempty"`

	Path        names.Path      `json:"path,omitzero"`
	Instance    string          `json:"instance,omitempty"`
	Fingerprint sas.Fingerprint `json:"fingerprint,omitzero"`
	Credential  string          `json:"credential,omitempty"`
	Ticket      Ticket          `json:"ticket,omitzero"`
	Peer        Peer            `json:"peer,omitzero"`

	Welcome  *Welcome       `json:"welcome,omitempty"`
	Listen   *Listen        `json:"listen,omitempty"`
	Endpoint *Endpoint      `json:"endpoint,omitempty"`
	Public   *PublicAddress `json:"public,omitempty"`
}

// Encode returns the message with its version.
func (m Message) Encode() []byte {
	m.Version = Version
	encoded, _ := json.Marshal(m) // every field can be
	return encoded
}

// ParseMessage reads what Encode writes.
func ParseMessage(encoded []byte) (m Message, err error) {
	if err := json.Unmarshal(encoded, &m); err != nil {
		return m, fault.New(fault.Invalid, "malformed control message: %w", err)
	}
	if m.Version != Version {
		return m, fault.New(fault.NotAllowed, "one side speaks version %d of the control protocol and the other %d; upgrade the older", m.Version, Version)
	}
	return m, nil
}

// Err returns the message's Error, or nil.
func (m Message) Err() error {
	if m.Error == nil {
		return nil
	}
	return m.Error
}

// Welcome describes the node.
type Welcome struct {
	// Nodes are the addresses at which the rest of the cluster may be tried.
	Nodes []string `json:"nodes,omitempty"`
	// STUN is for the nat package.
	STUN json.RawMessage `json:"stun,omitempty"`
}

// Listen is what a listener asks for.
type Listen struct {
	Kind        Kind            `json:"kind"`
	Fingerprint sas.Fingerprint `json:"fingerprint"`
	Shared      bool            `json:"shared,omitempty"`
	Listed      bool            `json:"listed,omitempty"`
	// Draining is for a listener that returns only to finish its streams.
	Draining bool `json:"draining,omitempty"`
	// Front is how the node serves callers without an agent.
	Front Front `json:"front,omitzero"`
}

// Peer is the other end of a link, as the node vouches for it.
type Peer struct {
	Fingerprint sas.Fingerprint `json:"fingerprint"`
	Key         string          `json:"key,omitempty"`
	Credential  string          `json:"credential,omitempty"`
	// ExpiresIn is relative, so that an agent's clock does not matter. 0 is never.
	ExpiresIn time.Duration `json:"expiresIn,omitempty"`
	// Node is set when the node itself is that end.
	Node bool `json:"node,omitempty"`
}

// Endpoint is a name with its listeners.
type Endpoint struct {
	Kind      Kind       `json:"kind"`
	Listeners []Listener `json:"listeners"`
}

// Listener is one of an endpoint's.
type Listener struct {
	Instance string `json:"instance"`
	Peer
	Draining bool `json:"draining,omitempty"`
	// Lost is set while its control channel is down. It may return.
	Lost bool `json:"lost,omitempty"`
}
