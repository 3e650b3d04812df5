package broker

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"sync"
	"time"
	"unicode/utf8"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// parcel is messages for one entity, checked, encoded and routed, which is all
// the work of a send that needs no lock.
type parcel struct {
	to      *Entity
	letters []letter
	copies  []topicCopy
	bytes   int64 // what the entity will be charged
	// transfer marks messages that the broker already holds, and that a lack of
	// disk space must therefore not turn away.
	transfer bool
	// due marks a topic's own scheduled message, which was accepted long ago.
	due bool

	arena   []byte
	message message.Message
	id      [32]byte
	matches []match
}

// letter is one message of a parcel.
type letter struct {
	frame       []byte
	terms       terms
	scheduledAt int64
	reserved    int64 // the number that a transaction has promised it, while it is scheduled
	id          digest
	copies      []topicCopy

	// Of a forwarded message.
	origin           int64
	hops             uint8
	deadLetterSource string
}

// terms are the fields of a message that decide where its entry goes.
type terms struct {
	ttl     int64 // milliseconds; 0 is unlimited
	session message.Value
}

func termsOf(m *message.Message) terms {
	t := terms{session: m.SessionID}
	if m.TTL > 0 {
		t.ttl = max(m.TTL.Milliseconds(), 1)
	}
	return t
}

// pool is a typed sync.Pool, whose zero value is ready.
type pool[T any] struct{ items sync.Pool }

func (p *pool[T]) get() *T {
	if item, ok := p.items.Get().(*T); ok {
		return item
	}
	return new(T)
}

func (p *pool[T]) put(item *T) { p.items.Put(item) }

// pack makes a parcel, which the caller must free.
func (e *Entity) pack(messages []*message.Message) (*parcel, error) {
	if e.kind == Hub {
		return nil, errIsHub(e)
	}
	p := e.newParcel()
	for _, m := range messages {
		if err := p.add(m); err != nil {
			p.free()
			return nil, err
		}
	}
	return p, nil
}

func (e *Entity) newParcel() *parcel {
	p := e.b.parcels.get()
	p.to = e
	return p
}

func (p *parcel) free() {
	const keptBytes = 1 << 20
	parcels := &p.to.b.parcels
	if cap(p.arena) <= keptBytes {
		p.to, p.bytes, p.transfer, p.due, p.message = nil, 0, false, false, message.Message{}
		p.letters, p.copies, p.arena = emptied(p.letters), emptied(p.copies), p.arena[:0]
		parcels.put(p)
	}
}

func (p *parcel) add(original *message.Message) error {
	settings := p.to.settings.Load()
	if hasRoom(original) {
		if err := vacateRoom(original); err != nil {
			return err
		}
	}
	p.message = *original
	m := &p.message
	l := letter{terms: termsOf(m)}
	if m.ID.IsNull() {
		m.ID = p.newID()
	} else if settings.DetectDuplicates && m.ID != message.String("") {
		l.id = digestOf(m, settings.Partitioned)
	}
	size := m.Size()
	if err := p.check(m, size, settings); err != nil {
		return err
	}
	l.frame = p.frame(m, size)
	if !m.ScheduledAt.IsZero() && !p.due && m.ScheduledAt.After(time.Now()) {
		l.scheduledAt = m.ScheduledAt.UnixMilli()
	}
	if p.to.kind == Topic && l.scheduledAt == 0 {
		l.copies = p.route(m)
	}
	p.bytes += int64(len(l.frame) + entryCost*max(len(l.copies), 1))
	p.letters = append(p.letters, l)
	if p.bytes > MaxSendBytes {
		return fault.New(fault.TooLarge, "the send comes to more than %d bytes with all its copies; send fewer messages at once", MaxSendBytes)
	}
	return nil
}

// newID returns 32 hexadecimal digits, as Azure does, valid until the next call.
func (p *parcel) newID() message.Value {
	var random [16]byte
	binary.LittleEndian.PutUint64(random[:], rand.Uint64())
	binary.LittleEndian.PutUint64(random[8:], rand.Uint64())
	hex.Encode(p.id[:], random[:])
	return message.Borrow(message.KindString, p.id[:])
}

func (p *parcel) check(m *message.Message, size int, settings *Settings) error {
	switch {
	case int64(len(m.Body)) > settings.MaxMessageBytes && !p.due:
		return p.to.errBodyTooLarge("message", len(m.Body))
	case size-len(m.Body) > MaxHeaderBytes && !p.transfer:
		return errHeaderTooLarge()
	case tooLong(m.ID) || tooLong(m.SessionID) || tooLong(m.PartitionKey):
		return fault.New(fault.Invalid, "the message id, session id or partition key is longer than %d characters; shorten it", MaxIDLength)
	case settings.Sessions && m.SessionID.IsNull():
		return fault.New(fault.NotAllowed, "%s requires sessions; give the message a session id", p.to.path)
	}
	return nil
}

func (e *Entity) errBodyTooLarge(what string, size int) error {
	return fault.New(fault.TooLarge, "the %s has %d bytes, and %s takes up to %d; send less, or raise its maximum message size", what, size, e.path, e.MaxBodyBytes())
}

func errHeaderTooLarge() error {
	return fault.New(fault.TooLarge, "the message's properties take more than %d bytes; move some into the body", MaxHeaderBytes)
}

func tooLong(id message.Value) bool {
	return len(id.Text()) > MaxIDLength && utf8.RuneCountInString(id.Text()) > MaxIDLength
}

// hasRoom reports whether m's Room is worth using. A frame keeps all of it alive.
func hasRoom(m *message.Message) bool {
	size := len(m.Body)
	return size >= pieceBytes && len(m.Room) > size && cap(m.Room) < size+size/8 && &m.Room[len(m.Room)-1] == &m.Body[size-1]
}

// vacateRoom copies all but the body of m, which may lie in its Room.
func vacateRoom(m *message.Message) error {
	head := *m
	head.Body = nil
	copied, err := decodeCopy(newFrame(&head))
	if err == nil {
		copied.Body, copied.Room = m.Body, m.Room
		*m = *copied
	}
	return err
}

// frame encodes m as Entity.keep wants it.
func (p *parcel) frame(m *message.Message, size int) []byte {
	if start := len(m.Room) - frameHeader - size; start >= 0 && hasRoom(m) {
		return appendFrame(m.Room[start:start], m, size) // which finds the body in its place
	}
	if frameHeader+size >= ownPackBytes {
		return appendFrame(nil, m, size)
	}
	start := len(p.arena)
	p.arena = appendFrame(p.arena, m, size)
	return p.arena[start:]
}
