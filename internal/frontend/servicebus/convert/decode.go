package convert

import (
	"math"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
)

// BatchFormat marks a transfer each of whose data sections is a whole message.
const BatchFormat = 0x80013700

// MaxBatch is the most messages that one batch may hold. Azure's clients fill a
// batch by size alone, and no more than this fit in 1 MiB.
const MaxBatch = 1 << 17

// keptMessages is the most that a Decoder keeps memory for.
const keptMessages = 2048

// Annotations that have a meaning here.
const (
	partitionKey     = "x-opt-partition-key"
	scheduledTime    = "x-opt-scheduled-enqueue-time"
	sequenceNumber   = "x-opt-sequence-number"
	enqueuedSequence = "x-opt-enqueue-sequence-number"
	enqueuedTime     = "x-opt-enqueued-time"
	lockedUntil      = "x-opt-locked-until"
	lockToken        = "x-opt-lock-token"
	messageState     = "x-opt-message-state"
	deadLetterSource = "x-opt-deadletter-source"
	offset           = "x-opt-offset"
)

func invalid(problem string) error {
	return fault.New(fault.Invalid, "the message is not valid AMQP: %s", problem)
}

// Decoder turns transfers into messages, and reuses its memory for the next. The zero Decoder is ready.
type Decoder struct {
	// PartitionKey is that of the last transfer itself: of a batch, its envelope's.
	PartitionKey message.Value
	// Turns, unless nil, has a place for each decoder that may hold a long batch, whose
	// messages take up to a hundred times the bytes that they came in. Reset gives it back.
	Turns chan struct{}

	messages []*message.Message
	used     int
	hasTurn  bool
	scratch  codec.Writer
}

// Decode returns the messages of a transfer. They borrow payload, and are good until Reset.
func (d *Decoder) Decode(format uint32, payload []byte) ([]*message.Message, error) {
	first := d.used
	var outer amqp.Message
	if err := outer.Parse(payload); err != nil {
		return nil, err
	}
	d.PartitionKey = Value(outer.Annotations.Get(partitionKey))
	switch {
	case format == 0:
		err := d.fill(d.next(), &outer)
		return d.messages[first:d.used], err
	case format != BatchFormat:
		return nil, amqp.Errorf(amqp.NotImplemented, "message format %#x is not supported; use 0", format)
	case outer.BodyCount > 0 && outer.BodySection != amqp.SectionData:
		return nil, invalid("a batch's body is not data sections")
	case outer.BodyCount > MaxBatch:
		return nil, fault.New(fault.TooLarge, "the batch has %d messages; send at most %d at once", outer.BodyCount, MaxBatch)
	}
	d.Expect(outer.BodyCount)
	for part := range outer.Data() {
		var inner amqp.Message
		if err := inner.Parse(part); err != nil {
			return nil, err
		}
		if err := d.fill(d.next(), &inner); err != nil {
			return nil, err
		}
	}
	return d.messages[first:d.used], nil
}

// Expect waits for a turn if that many messages need one.
func (d *Decoder) Expect(count int) {
	if count > keptMessages && d.Turns != nil && !d.hasTurn {
		d.Turns <- struct{}{}
		d.hasTurn = true
	}
}

// Reset lets go of the messages decoded so far, and of the bytes they borrow.
func (d *Decoder) Reset() {
	if d.hasTurn {
		<-d.Turns
	}
	if d.Turns, d.hasTurn = nil, false; d.used > keptMessages {
		*d = Decoder{}
	}
	for _, m := range d.messages[:d.used] {
		m.Reset()
	}
	d.used, d.scratch.Data, d.PartitionKey = 0, d.scratch.Data[:0], message.Value{}
}

func (d *Decoder) next() *message.Message {
	if d.used == len(d.messages) {
		d.messages = append(d.messages, new(message.Message))
	}
	d.used++
	return d.messages[d.used-1]
}

func (d *Decoder) fill(m *message.Message, in *amqp.Message) (err error) {
	header := in.Header.Items()
	m.Durable, m.Priority = header.Bool(), Value(header.Typed(codec.Ubyte))
	ttl := header.Uint32Or(0)
	m.TTL, m.FirstAcquirer = time.Duration(ttl)*time.Millisecond, header.Bool()

	p := in.Properties.Items()
	m.ID, m.UserID = Value(p.Next()), Value(p.Typed(codec.Binary))
	m.To, m.Subject, m.ReplyTo, m.CorrelationID = text(&p), text(&p), text(&p), Value(p.Next())
	m.ContentType, m.ContentEncoding = text(&p), text(&p)
	expires := p.Typed(codec.Timestamp)
	m.CreatedAt, m.SessionID = Value(p.Typed(codec.Timestamp)), text(&p)
	if n, set := p.Uint32(); set {
		m.GroupSequence = message.Unsigned(message.KindUint32, uint64(n))
	}
	m.ReplyToSessionID = text(&p)
	if header.Err() != nil || p.Err() != nil || !isID(m.ID) || !isID(m.CorrelationID) {
		return invalid("a field of its header or properties has the wrong type")
	}
	// The header holds 49 days at most. Azure's clients say more with these two times.
	if ttl == math.MaxUint32 && !expires.IsNull() && !m.CreatedAt.IsNull() {
		m.TTL = max(m.TTL, expires.Time().Sub(m.CreatedAt.Time()))
	}

	if m.Properties, err = AppendProperties(m.Properties, in.ApplicationProperties); err != nil {
		return err
	}
	setBody(m, in)
	if m.Annotations, err = d.annotations(m, in.Annotations); err != nil {
		return err
	}
	if m.DeliveryAnnotations, err = d.annotations(m, in.DeliveryAnnotations); err != nil {
		return err
	}
	m.Footer, err = d.annotations(m, in.Footer)
	return err
}

func text(fields *codec.Items) message.Value {
	if v := fields.TextValue(); !v.IsNull() {
		return message.Borrow(message.KindString, v.Bytes())
	}
	return message.Value{}
}

// isID reports whether v has a type that AMQP allows an identifier, and so every client can read.
func isID(v message.Value) bool {
	kind := v.Kind()
	return v.IsNull() || kind == message.KindString || kind == message.KindUUID || kind == message.KindUint64 || kind == message.KindBinary
}

func setBody(m *message.Message, in *amqp.Message) {
	m.Body = in.Body
	switch {
	case in.BodyCount == 0:
		m.BodyKind = message.BodyAbsent
	case in.BodySection == amqp.SectionValue:
		m.BodyKind = message.BodyValue
	case in.BodySection == amqp.SectionSequence:
		m.BodyKind = message.BodySequence
	case in.BodyCount > 1:
		m.BodyKind = message.BodyParts
	default:
		m.BodyKind, m.Body = message.BodyData, in.Value.Bytes()
	}
}

// annotations returns a map's entries as encoded keys and values, less those
// that become fields of m and those that only the broker may set.
func (d *Decoder) annotations(m *message.Message, entries codec.Value) ([]byte, error) {
	w := &d.scratch
	start := len(w.Data)
	for key, value := range entries.Pairs() {
		if !key.IsText() && !key.IsInteger() {
			return nil, invalid("an annotation's key is neither a symbol nor a number")
		}
		switch string(key.Bytes()) {
		case partitionKey:
			if !value.IsText() && !value.IsNull() {
				return nil, invalid(partitionKey + " is not a string")
			} else if !value.IsNull() {
				m.PartitionKey = message.Borrow(message.KindString, value.Bytes())
			}
		case scheduledTime:
			if value.Kind() != codec.Timestamp && !value.IsNull() {
				return nil, invalid(scheduledTime + " is not a timestamp")
			}
			m.ScheduledAt = value.Time()
		case sequenceNumber, enqueuedSequence, enqueuedTime, lockedUntil, lockToken, messageState, deadLetterSource, offset:
		default:
			w.Value(key)
			w.Value(value)
		}
	}
	return w.Data[start:len(w.Data):len(w.Data)], nil
}
