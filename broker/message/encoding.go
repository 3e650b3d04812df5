package message

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/bits"
	"time"
)

// The encoded form, in which numbers are varints and bytes follow their length:
//
//	flags        the body's kind, then a bit each for Durable, FirstAcquirer and ScheduledAt
//	set          a bit for each Value field that is not null
//	values       those fields, each a kind and then a number or bytes
//	TTL          milliseconds
//	ScheduledAt  Unix milliseconds, if flagged
//	properties   a count, then names and values
//	DeliveryAnnotations, Annotations, Footer, Body
const (
	bodyKindMask      = 0b111
	flagDurable       = 1 << 3
	flagFirstAcquirer = 1 << 4
	flagScheduled     = 1 << 5
)

// ErrCorrupt is returned for bytes that Append did not write.
var ErrCorrupt = errors.New("message: the stored form is damaged")

// fields lists the Value fields in their stored order. Add only at the end.
func (m *Message) fields() [14]*Value {
	return [...]*Value{
		&m.ID, &m.CorrelationID, &m.SessionID, &m.ReplyToSessionID, &m.Subject, &m.To, &m.ReplyTo,
		&m.ContentType, &m.ContentEncoding, &m.PartitionKey, &m.UserID, &m.CreatedAt, &m.GroupSequence, &m.Priority,
	}
}

func (m *Message) flags() uint64 {
	flags := uint64(m.BodyKind)
	if m.Durable {
		flags |= flagDurable
	}
	if m.FirstAcquirer {
		flags |= flagFirstAcquirer
	}
	if !m.ScheduledAt.IsZero() {
		flags |= flagScheduled
	}
	return flags
}

// ttlMillis rounds up, because zero would mean unlimited.
func (m *Message) ttlMillis() uint64 {
	if m.TTL <= 0 {
		return 0
	}
	return uint64(max(m.TTL.Milliseconds(), 1))
}

// Size is the length of the encoded form, which is what quotas count.
func (m *Message) Size() int {
	size := 1 + 2 + numberSize(m.ttlMillis()) + m.Properties.Size() +
		bytesSize(len(m.DeliveryAnnotations)) + bytesSize(len(m.Annotations)) + bytesSize(len(m.Footer)) + bytesSize(len(m.Body))
	for _, field := range m.fields() {
		if !field.IsNull() {
			size += field.Size()
		}
	}
	if !m.ScheduledAt.IsZero() {
		size += numberSize(uint64(m.ScheduledAt.UnixMilli()))
	}
	return size
}

// Append adds the encoded form of m, without its Stamp, to data.
func (m *Message) Append(data []byte) []byte {
	data = append(data, byte(m.flags()), 0, 0)
	setAt, set := len(data)-2, uint16(0)
	for i, field := range m.fields() {
		if !field.IsNull() {
			set |= 1 << i
			data = field.Append(data)
		}
	}
	binary.LittleEndian.PutUint16(data[setAt:], set)
	data = binary.AppendUvarint(data, m.ttlMillis())
	if !m.ScheduledAt.IsZero() {
		data = binary.AppendUvarint(data, uint64(m.ScheduledAt.UnixMilli()))
	}
	data = m.Properties.Append(data)
	for _, section := range [...][]byte{m.DeliveryAnnotations, m.Annotations, m.Footer, m.Body} {
		data = append(binary.AppendUvarint(data, uint64(len(section))), section...)
	}
	return data
}

// Decode sets m from an encoded form, reusing the room of m.Properties. The
// message borrows data, which must never change afterwards.
func (m *Message) Decode(data []byte) error {
	m.Reset()
	r := reader{data: data}
	head := r.take(3)
	if r.failed {
		return ErrCorrupt
	}
	flags, set := head[0], binary.LittleEndian.Uint16(head[1:])
	m.BodyKind = BodyKind(flags & bodyKindMask)
	m.Durable, m.FirstAcquirer = flags&flagDurable != 0, flags&flagFirstAcquirer != 0
	for i, field := range m.fields() {
		if set&(1<<i) != 0 {
			*field = r.value()
		}
	}
	m.TTL = time.Duration(r.number()) * time.Millisecond
	if flags&flagScheduled != 0 {
		m.ScheduledAt = time.UnixMilli(int64(r.number())).UTC()
	}
	m.Properties = r.properties(m.Properties)
	m.DeliveryAnnotations, m.Annotations, m.Footer, m.Body = r.bytes(), r.bytes(), r.bytes(), r.bytes()
	return r.finish()
}

// Size is the length of the encoded form.
func (p Properties) Size() int {
	size := numberSize(uint64(len(p)))
	for i := range p {
		size += bytesSize(len(p[i].Name)) + p[i].Value.Size()
	}
	return size
}

// Append adds the encoded form of p to data.
func (p Properties) Append(data []byte) []byte {
	data = binary.AppendUvarint(data, uint64(len(p)))
	for i := range p {
		data = p[i].Value.Append(appendText(data, p[i].Name))
	}
	return data
}

// Size is the length of the encoded form.
func (v Value) Size() int {
	if v.kind.holdsBytes() {
		return 1 + bytesSize(len(v.text))
	}
	return 1 + numberSize(v.bits)
}

// Append adds the encoded form of v to data.
func (v Value) Append(data []byte) []byte {
	data = append(data, byte(v.kind))
	if v.kind.holdsBytes() {
		return appendText(data, v.text)
	}
	return binary.AppendUvarint(data, v.bits)
}

// MarshalJSON writes the encoded form in base64, so that stored settings keep
// a value's exact type. It is not meant for people.
func (v Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.Append(nil)) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (v *Value) UnmarshalJSON(text []byte) error {
	var r reader
	if err := json.Unmarshal(text, &r.data); err != nil {
		return err
	}
	*v = r.value()
	return r.finish()
}

func numberSize(n uint64) int { return (bits.Len64(n|1) + 6) / 7 }

func bytesSize(length int) int { return numberSize(uint64(length)) + length }

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// reader yields zero values once it has failed, so callers check only at the end.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) fail() { r.data, r.failed = nil, true }

func (r *reader) finish() error {
	if r.failed || len(r.data) > 0 {
		return ErrCorrupt
	}
	return nil
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *reader) take(length uint64) []byte {
	if length > uint64(len(r.data)) {
		r.fail()
	}
	if r.failed || length == 0 {
		return nil
	}
	taken := r.data[:length:length]
	r.data = r.data[length:]
	return taken
}

func (r *reader) bytes() []byte { return r.take(r.number()) }

func (r *reader) value() Value {
	number := r.number()
	switch kind := Kind(number); {
	case number > uint64(KindRaw):
		r.fail()
		return Value{}
	case kind.holdsBytes():
		return Borrow(kind, r.bytes())
	default:
		return Value{kind: kind, bits: r.number()}
	}
}

func (r *reader) properties(into Properties) Properties {
	for count := r.number(); count > 0 && !r.failed; count-- {
		into = append(into, Property{BorrowString(r.bytes()), r.value()})
	}
	return into
}
