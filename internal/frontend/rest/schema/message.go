package schema

import (
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// BatchType is the media type of a JSON array of Message.
const BatchType = "application/vnd.microsoft.servicebus.json"

// Limits of the HTTP API.
const (
	MaxMessageSize  = 100 << 20 // whatever an entity's settings
	MaxReceiveCount = 1000      // messages in one receive or settlement
	MaxPeekCount    = broker.MaxRead
)

// IsBatch reports whether a Content-Type is BatchType.
func IsBatch(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), BatchType)
}

// Message is one message in JSON. A body that is large or not UTF-8 is in BodyBase64.
type Message struct {
	Body             *string `json:",omitempty"`
	BodyBase64       []byte  `json:",omitempty"`
	BrokerProperties BrokerProperties
	UserProperties   Properties `json:",omitempty"`
}

// BrokerProperties are a message's system properties, under Azure's names.
type BrokerProperties struct {
	MessageID        *string `json:"MessageId,omitempty"`
	CorrelationID    *string `json:"CorrelationId,omitempty"`
	SessionID        *string `json:"SessionId,omitempty"`
	ReplyToSessionID *string `json:"ReplyToSessionId,omitempty"`
	Label            *string `json:",omitempty"`
	To               *string `json:",omitempty"`
	ReplyTo          *string `json:",omitempty"`
	PartitionKey     *string `json:",omitempty"`
	ContentType      *string `json:",omitempty"`
	ContentEncoding  *string `json:",omitempty"`
	TimeToLive       float64 `json:",omitempty"` // seconds
	ScheduledAt      Time    `json:"ScheduledEnqueueTimeUtc,omitzero"`

	// The rest is set by the broker, and ignored in a send.
	SequenceNumber         int64  `json:",omitempty"`
	EnqueuedSequenceNumber int64  `json:",omitempty"`
	EnqueuedAt             Time   `json:"EnqueuedTimeUtc,omitzero"`
	ExpiresAt              Time   `json:"ExpiresAtUtc,omitzero"`
	DeliveryCount          int    `json:",omitempty"` // 1 in the first delivery
	State                  string `json:",omitempty"`
	DeadLetterSource       string `json:",omitempty"`
	LockToken              string `json:",omitempty"`
	LockedUntil            Time   `json:"LockedUntilUtc,omitzero"`
}

// UnmarshalJSON passes over unknown names, as Azure does, even where the
// surrounding JSON is read strictly.
func (p *BrokerProperties) UnmarshalJSON(data []byte) error {
	type plain BrokerProperties
	return json.Unmarshal(data, (*plain)(p), asEncodingJSON())
}

// Time is written as an HTTP date, as on Azure. RFC 3339 is read too.
type Time time.Time

// IsZero reports whether t is unset.
func (t Time) IsZero() bool { return time.Time(t).IsZero() }

// MarshalText implements encoding.TextMarshaler.
func (t Time) MarshalText() ([]byte, error) {
	return time.Time(t).UTC().AppendFormat(nil, http.TimeFormat), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Time) UnmarshalText(text []byte) error {
	for _, layout := range [...]string{http.TimeFormat, time.RFC3339, "2006-01-02T15:04:05"} {
		if parsed, err := time.Parse(layout, string(text)); err == nil {
			*t = Time(parsed)
			return nil
		}
	}
	return fault.New(fault.Invalid, "%.40q is not a time; write one like 2030-01-31T08:00:00Z or Thu, 31 Jan 2030 08:00:00 GMT", text)
}

type textField struct {
	text  **string
	value *message.Value
}

func (p *BrokerProperties) textFields(m *message.Message) [10]textField {
	return [...]textField{
		{&p.MessageID, &m.ID}, {&p.CorrelationID, &m.CorrelationID}, {&p.SessionID, &m.SessionID},
		{&p.ReplyToSessionID, &m.ReplyToSessionID}, {&p.Label, &m.Subject}, {&p.To, &m.To}, {&p.ReplyTo, &m.ReplyTo},
		{&p.PartitionKey, &m.PartitionKey}, {&p.ContentType, &m.ContentType}, {&p.ContentEncoding, &m.ContentEncoding},
	}
}

// BrokerPropertiesOf returns the system properties of a message that is being delivered.
func BrokerPropertiesOf(m *message.Message) BrokerProperties {
	p := BrokerProperties{
		TimeToLive: m.TTL.Seconds(), ScheduledAt: Time(m.ScheduledAt),
		SequenceNumber: m.Sequence, EnqueuedSequenceNumber: m.EnqueuedSequence,
		EnqueuedAt: Time(m.EnqueuedAt), ExpiresAt: Time(m.ExpiresAt), DeliveryCount: m.DeliveryCount + 1,
		State:            [...]string{message.Active: "Active", message.Deferred: "Deferred", message.Scheduled: "Scheduled"}[m.State],
		DeadLetterSource: m.DeadLetterSource,
	}
	for _, field := range p.textFields(m) {
		if !field.value.IsNull() {
			*field.text = new(field.value.String())
		}
	}
	return p
}

// SetOn gives m the properties that p has and a sender may set.
func (p *BrokerProperties) SetOn(m *message.Message) error {
	for _, field := range p.textFields(m) {
		if *field.text != nil {
			*field.value = message.String(**field.text)
		}
	}
	if p.TimeToLive < 0 {
		return fault.New(fault.Invalid, "TimeToLive is %g; give a positive number of seconds", p.TimeToLive)
	}
	if p.TimeToLive < time.Duration(Never).Seconds() {
		m.TTL = time.Duration(p.TimeToLive * float64(time.Second))
	}
	m.ScheduledAt = time.Time(p.ScheduledAt)
	return nil
}

// SetBody puts body in whichever field can hold it.
func (j *Message) SetBody(body []byte) {
	if j.Body, j.BodyBase64 = nil, body; utf8.Valid(body) {
		j.Body, j.BodyBase64 = new(string(body)), nil
	}
}

// Bytes returns the body.
func (j *Message) Bytes() []byte {
	if j.Body != nil {
		return []byte(*j.Body)
	}
	return j.BodyBase64
}

// Message returns j as a message to send.
func (j *Message) Message() (*message.Message, error) {
	if j.Body != nil && j.BodyBase64 != nil {
		return nil, fault.New(fault.Invalid, "a message has both Body and BodyBase64; give one")
	}
	m := &message.Message{Body: j.Bytes(), Properties: message.Properties(j.UserProperties)}
	return m, j.BrokerProperties.SetOn(m)
}

// Settlement acts on several locked messages at once.
type Settlement struct {
	Action      Action     `json:"action"`
	LockTokens  []string   `json:"lockTokens"`
	Delay       Duration   `json:"delay,omitempty"`       // of an abandon
	Reason      string     `json:"reason,omitempty"`      // of a dead letter
	Description string     `json:"description,omitempty"` // likewise
	Properties  Properties `json:"properties,omitempty"`  // to set on a message that stays
}

// Action is what a receiver does with a locked message.
type Action string

// The actions.
const (
	Complete   Action = "complete"
	Abandon    Action = "abandon"
	Release    Action = "release" // abandon, without counting the delivery
	Defer      Action = "defer"
	DeadLetter Action = "dead-letter"
	Renew      Action = "renew"
)
