// Package message is the form in which the broker keeps a message, whichever
// front end it came by. Every AMQP 1.0 type passes through it unchanged, and
// the sections that the broker has no use for stay raw bytes.
package message

import (
	"slices"
	"strings"
	"time"
)

// BodyKind says what Message.Body holds. The numbers are stored.
type BodyKind uint8

// The kinds of body. For the last three, Body is the AMQP sections themselves,
// descriptors included.
const (
	BodyData     BodyKind = 0 // plain bytes, maybe none: the content of one data section
	BodyAbsent   BodyKind = 1 // an AMQP message with no body section
	BodyParts    BodyKind = 2 // several data sections
	BodyValue    BodyKind = 3 // a value section
	BodySequence BodyKind = 4 // one or more sequence sections
)

// Names of the user properties that the broker sets.
const (
	DeadLetterReason      = "DeadLetterReason"
	DeadLetterDescription = "DeadLetterErrorDescription"
	RuleName              = "RuleName"
)

// Message is what a sender gives and a receiver gets. A null Value is a field
// that is not set, which differs from an empty string.
type Message struct {
	ID               Value // string, UUID, uint64 or binary; the broker assigns a string if null
	CorrelationID    Value // as ID
	SessionID        Value // string; AMQP's group-id
	ReplyToSessionID Value // string; AMQP's reply-to-group-id
	Subject          Value // string; also called Label
	To               Value // string
	ReplyTo          Value // string
	ContentType      Value // string or symbol
	ContentEncoding  Value // string or symbol
	PartitionKey     Value // string
	UserID           Value // binary
	CreatedAt        Value // timestamp, by the sender's clock
	GroupSequence    Value // uint32
	Priority         Value // uint8
	Durable          bool  // AMQP's header flag, which changes nothing here
	FirstAcquirer    bool  // likewise

	// TTL is the time to live, to the millisecond; zero is unlimited. A received
	// message has the least of its own and its entities'.
	TTL time.Duration
	// ScheduledAt, if in the future, keeps the message from receivers until then.
	ScheduledAt time.Time

	Properties Properties

	BodyKind BodyKind
	Body     []byte
	// Room, in a send, may be a buffer that ends with Body. The sender gives it up, and
	// the broker may write the rest of a large message before the body in place of a copy.
	Room []byte

	// Whatever AMQP's front end wants back of these sections. Nothing else reads them.
	DeliveryAnnotations, Annotations, Footer []byte

	Stamp
}

// Stamp is what the broker adds to a message. It is ignored in a send, and is
// not part of the encoded form.
type Stamp struct {
	Sequence int64
	// EnqueuedSequence is the number that the message had where it was first sent.
	EnqueuedSequence int64
	EnqueuedAt       time.Time
	ExpiresAt        time.Time // zero: never
	// DeliveryCount counts earlier deliveries, so it is 0 in the first.
	DeliveryCount int
	State         State
	// DeadLetterSource is the entity that dead-lettered a forwarded dead letter.
	DeadLetterSource string
}

// State says whether a message is there for any receiver to take.
type State uint8

// The states, numbered as in Azure's x-opt-message-state.
const (
	Active    State = 0
	Deferred  State = 1
	Scheduled State = 2
)

// Reset empties m for reuse and keeps the room that its properties had.
func (m *Message) Reset() {
	clear(m.Properties)
	*m = Message{Properties: m.Properties[:0]}
}

// Clone returns a message whose fields and properties can be set without
// changing m. The two share their bytes.
func (m *Message) Clone() *Message {
	clone := *m
	clone.Properties = slices.Clone(m.Properties)
	return &clone
}

// Property is a user property; AMQP calls it an application property.
type Property struct {
	Name  string
	Value Value
}

// Properties are user properties in the sender's order.
type Properties []Property

// Index returns the position of the property with exactly that name, or else of
// the first whose name differs only in case, or else -1.
func (p Properties) Index(name string) int {
	if i := p.exact(name); i >= 0 {
		return i
	}
	return slices.IndexFunc(p, func(q Property) bool { return strings.EqualFold(q.Name, name) })
}

func (p Properties) exact(name string) int {
	return slices.IndexFunc(p, func(q Property) bool { return q.Name == name })
}

// Get returns the value that Index finds.
func (p Properties) Get(name string) (value Value, found bool) {
	if i := p.Index(name); i >= 0 {
		return p[i].Value, true
	}
	return Value{}, false
}

// Set replaces the property with exactly that name, or appends it.
func (p *Properties) Set(name string, value Value) {
	if i := p.exact(name); i >= 0 {
		(*p)[i].Value = value
		return
	}
	*p = append(*p, Property{name, value})
}

// Remove deletes the property that Index finds, if any.
func (p *Properties) Remove(name string) {
	if i := p.Index(name); i >= 0 {
		*p = slices.Delete(*p, i, i+1)
	}
}
