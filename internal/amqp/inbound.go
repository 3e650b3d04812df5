package amqp

import (
	"bytes"
	"encoding/binary"

	"example.com/halfway/internal/amqp/codec"
)

// Consumer takes what the peer sends on a link. The transfer and its bytes are
// good only until it returns. It must see to it that t.Delivery is settled, now
// or later, even if the peer has settled already.
type Consumer func(t *Transfer)

// Transfer is a whole message from the peer.
type Transfer struct {
	Delivery    Delivery
	Format      uint32
	Transaction []byte // the id of the transaction that it is part of, or nil
	Payload     []byte

	// Room is nil, unless Payload came in several frames. Then it is a buffer that ends with
	// Payload and has leadingRoom before it, and that the consumer may keep and change.
	Room []byte
}

// leadingRoom lets a consumer put a somewhat longer head of its own before a body.
const leadingRoom = 256

// Keep returns the payload in bytes that never change.
func (t *Transfer) Keep() []byte {
	if t.Room != nil {
		return t.Payload
	}
	return bytes.Clone(t.Payload)
}

// Delivery is the means to settle a transfer.
type Delivery struct {
	link    *Link
	id      uint32
	size    uint32
	settled bool
}

// inbound is the state of a link on which the peer sends.
type inbound struct {
	consume  Consumer
	maxSize  int
	current  Transfer // the reader's
	begun    bool     // current has more frames to come
	oversize bool     // and they are being discarded
	partial  []byte   // nil, or leadingRoom and the frames so far
}

// Receive accepts an inbound link and gives the peer credit.
func (l *Link) Receive(terms Terms, consume Consumer) {
	c := l.session.conn
	c.mu.Lock()
	defer c.unlock()
	if l.accept(&terms) {
		l.consume, l.maxSize, l.credit = consume, terms.MaxMessageSize, linkCredit
		l.session.writeFlow(l, false)
	}
}

// Settle tells the peer the outcome and lets it send more. Call it once.
func (d Delivery) Settle(state State) {
	c := d.link.session.conn
	c.mu.Lock()
	defer c.unlock()
	d.settleLocked(&state)
}

func (d Delivery) settleLocked(state *State) {
	l := d.link
	l.session.conn.noteSettled(int(d.size))
	l.unsettled--
	switch {
	case l.phase != attached:
		return
	case !d.settled:
		l.session.writeDisposition(true, d.id, state)
	case state.Error != nil:
		// The peer awaits no outcome, so only this tells it that messages are being lost.
		l.closeLocked(state.Error)
		return
	}
	l.replenish()
}

func (l *Link) replenish() {
	if l.credit+l.unsettled <= linkCredit*3/4 {
		l.credit = linkCredit - l.unsettled
		l.session.writeFlow(l, false)
	}
}

// transferFrame is what matters of one frame of a delivery.
type transferFrame struct {
	handle, id, format     uint32
	settled, more, aborted bool
	state                  State
}

func (t *transferFrame) read(list codec.Value) error {
	fields := list.Items()
	t.handle, t.id = fields.Uint32Or(0), fields.Uint32Or(0)
	fields.Skip(1)
	t.format, t.settled, t.more = fields.Uint32Or(0), fields.Bool(), fields.Bool()
	fields.Skip(1)
	err := t.state.read(fields.Next())
	fields.Skip(1)
	t.aborted = fields.Bool()
	return undecodable(err, fields.Err())
}

func (s *session) transfer(p performative) error {
	var t transferFrame
	if err := t.read(p.list); err != nil {
		return err
	}
	l, err := s.link(t.handle)
	if err != nil {
		return err
	}
	s.conn.mu.Lock()
	s.nextIncomingID++
	whole := l.gather(&t, p.payload)
	s.conn.unlock()
	if whole {
		l.consume(&l.current)
		l.current = Transfer{}
	}
	return nil
}

// gather adds a frame to the current delivery, and reports whether that is ready for the consumer.
func (l *Link) gather(t *transferFrame, payload []byte) (whole bool) {
	if l.phase == retired {
		return false // sent before the peer saw the detach
	}
	c, d := l.session.conn, &l.current.Delivery
	if !l.begun {
		if !l.Inbound || l.credit == 0 {
			l.closeLocked(Errorf(TransferLimitExceeded, "a message was sent without credit"))
			return false
		}
		l.current = Transfer{Delivery: Delivery{link: l, id: t.id}, Format: t.format}
		l.oversize = false
	}
	l.begun, d.settled = t.more && !t.aborted, d.settled || t.settled
	if t.state.Transaction != nil {
		l.current.Transaction = bytes.Clone(t.state.Transaction)
	}
	if l.oversize = l.oversize || len(l.gathered())+len(payload) > l.maxSize; l.oversize {
		l.dropPartial()
	} else if l.begun || l.partial != nil {
		if err := l.addPartial(payload); err != nil {
			l.closeLocked(err)
			return false
		}
		payload, l.current.Room = l.gathered(), l.partial
	}
	if l.begun {
		return false
	}

	l.dropPartial()
	l.deliveryCount++
	l.credit--
	if t.aborted {
		l.replenish()
		return false
	}
	d.size = uint32(len(payload))
	l.unsettled++
	c.unsettledCount++
	c.unsettledBytes += len(payload)
	if l.oversize {
		d.settleLocked(&State{Outcome: Rejected, Error: Errorf(MessageSizeExceeded,
			"the message is larger than the %d bytes that this link takes", l.maxSize)})
		return false
	}
	l.current.Payload = payload
	return true
}

func (l *Link) gathered() []byte { return l.partial[min(leadingRoom, len(l.partial)):] }

func (l *Link) addPartial(payload []byte) *Error {
	if needed := len(l.gathered()) + len(payload); leadingRoom+needed > cap(l.partial) {
		c, room := l.session.conn, int64(2*needed)
		if c.budget != nil { // a stranger's word buys no memory
			const footerRoom = 1 << 10
			room = max(room, announcedSize(l.gathered(), payload)+footerRoom)
		}
		size := leadingRoom + int(min(room, int64(l.maxSize)))
		if err := c.charge(size - cap(l.partial)); err != nil {
			return err
		}
		l.partial = append(make([]byte, leadingRoom, size), l.gathered()...)
	}
	l.partial = append(l.partial, payload...)
	return nil
}

// announcedSize returns where the long data section ends within which a message has
// so far been cut off, or 0. Knowing that, a large message is never moved as it grows.
func announcedSize(gathered, next []byte) int64 {
	head := gathered
	if len(head) == 0 {
		head = next
	}
	for rest := head; ; {
		_, after, err := codec.Cut(rest)
		if err == nil {
			rest = after
			continue
		}
		const longData, lengthSize = "\x00\x53\x75\xb0", 4
		length, found := bytes.CutPrefix(rest, []byte(longData))
		if !found || len(length) < lengthSize {
			return 0
		}
		return int64(len(head)-len(length)+lengthSize) + int64(binary.BigEndian.Uint32(length))
	}
}

func (l *Link) dropPartial() {
	l.session.conn.refund(cap(l.partial))
	l.partial = nil
}
