package convert

import (
	"cmp"
	"math"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
)

// Extras are what a delivery carries besides its message and stamp.
type Extras struct {
	LockedUntil time.Time // zero without a lock
	LockToken   *[16]byte // nil without one
	// Copy is set for a subscription's message, which always tells its number in the topic.
	Copy bool
	// Offset is an event's place in its partition.
	Offset string
	// DeliveryAnnotations are further keys and values, encoded.
	DeliveryAnnotations []byte
}

// Encode writes m to w, but for a tail of its body, which the caller sends after w's bytes.
func Encode(w *codec.Writer, m *message.Message, extras *Extras) (tail []byte) {
	// Most events have no header or properties, and a client spends time on empty ones.
	isEvent := extras.Offset != ""
	if !isEvent || m.Durable || m.FirstAcquirer || m.TTL > 0 || !m.Priority.IsNull() {
		writeHeader(w, m)
	}
	if len(m.DeliveryAnnotations)+len(extras.DeliveryAnnotations) > 0 || extras.LockToken != nil {
		entries := beginAnnotations(w, amqp.SectionDeliveryAnnotations, m.DeliveryAnnotations)
		writeEntries(w, extras.DeliveryAnnotations)
		if extras.LockToken != nil {
			w.Symbol(lockToken)
			w.UUID(*extras.LockToken)
		}
		w.End(entries)
	}
	writeAnnotations(w, m, extras)
	if !isEvent || hasProperties(m) {
		writeProperties(w, m)
	}
	if len(m.Properties) > 0 {
		w.Descriptor(amqp.SectionApplicationProperties)
		WriteProperties(w, m.Properties)
	}
	if m.BodyKind == message.BodyData {
		w.Descriptor(amqp.SectionData)
		w.BinaryHeader(len(m.Body))
	}
	if len(m.Footer) == 0 {
		return m.Body
	}
	w.Encoded(m.Body, 0)
	w.End(beginAnnotations(w, amqp.SectionFooter, m.Footer))
	return nil
}

func writeHeader(w *codec.Writer, m *message.Message) {
	list := w.Composite(amqp.SectionHeader)
	w.Bool(m.Durable)
	WriteValue(w, m.Priority)
	if m.TTL > 0 {
		w.Uint(uint32(min(m.TTL.Milliseconds(), math.MaxUint32)))
	} else {
		w.Null()
	}
	w.Bool(m.FirstAcquirer)
	w.Uint(uint32(m.DeliveryCount))
	w.End(list)
}

func beginAnnotations(w *codec.Writer, section uint64, stored []byte) codec.Compound {
	w.Descriptor(section)
	entries := w.Map()
	writeEntries(w, stored)
	return entries
}

func writeEntries(w *codec.Writer, encoded []byte) {
	for len(encoded) > 0 {
		var v codec.Value
		v, encoded, _ = codec.Cut(encoded)
		w.Value(v)
	}
}

// writeAnnotations leaves out what is not set and keeps to Azure's types: the Go SDK panics on a null or another type.
func writeAnnotations(w *codec.Writer, m *message.Message, extras *Extras) {
	entries := beginAnnotations(w, amqp.SectionAnnotations, m.Annotations)
	w.Symbol(sequenceNumber)
	w.Long(m.Sequence)
	writeTime(w, enqueuedTime, m.EnqueuedAt)
	writeTime(w, lockedUntil, extras.LockedUntil)
	writeTime(w, scheduledTime, m.ScheduledAt)
	if extras.Offset != "" {
		w.Symbol(offset)
		w.String(extras.Offset)
	} else if extras.Copy || m.EnqueuedSequence != m.Sequence {
		w.Symbol(enqueuedSequence)
		w.Long(m.EnqueuedSequence)
	}
	if m.State != message.Active {
		w.Symbol(messageState)
		w.Int(int32(m.State))
	}
	if !m.PartitionKey.IsNull() {
		w.Symbol(partitionKey)
		w.String(m.PartitionKey.String())
	}
	if m.DeadLetterSource != "" {
		w.Symbol(deadLetterSource)
		w.String(m.DeadLetterSource)
	}
	w.End(entries)
}

func writeTime(w *codec.Writer, key string, t time.Time) {
	if !t.IsZero() {
		w.Symbol(key)
		w.Timestamp(t)
	}
}

func hasProperties(m *message.Message) bool {
	return cmp.Or(m.ID, m.UserID, m.To, m.Subject, m.ReplyTo, m.CorrelationID, m.ContentType, m.ContentEncoding,
		m.CreatedAt, m.SessionID, m.GroupSequence, m.ReplyToSessionID) != message.Value{}
}

func writeProperties(w *codec.Writer, m *message.Message) {
	list := w.Composite(amqp.SectionProperties)
	WriteValue(w, m.ID)
	WriteValue(w, m.UserID)
	WriteValue(w, m.To)
	WriteValue(w, m.Subject)
	WriteValue(w, m.ReplyTo)
	WriteValue(w, m.CorrelationID)
	writeSymbol(w, m.ContentType)
	writeSymbol(w, m.ContentEncoding)
	if m.ExpiresAt.IsZero() {
		w.Null()
	} else {
		w.Timestamp(m.ExpiresAt)
	}
	WriteValue(w, m.CreatedAt)
	WriteValue(w, m.SessionID)
	WriteValue(w, m.GroupSequence)
	WriteValue(w, m.ReplyToSessionID)
	w.End(list)
}

func writeSymbol(w *codec.Writer, v message.Value) {
	if v.IsNull() {
		w.Null()
	} else {
		w.Symbol(v.String())
	}
}
