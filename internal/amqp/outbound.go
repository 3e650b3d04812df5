package amqp

import (
	"bytes"
	"slices"
)

// Producer feeds a link on which the peer receives.
type Producer interface {
	// Ready says that Link.Credit may have changed. The writer calls it too, so
	// it must be safe for concurrent use and must not wait for the peer.
	Ready()
	// Disposition reports the peer's outcome for a delivery. The state is good
	// only until it returns. It must see to it that sent is settled, now or later.
	Disposition(sent Sent, state *State)
}

// Tag names a delivery to the peer.
type Tag [16]byte

// Sent is a delivery that the peer has been sent.
type Sent struct {
	Tag     Tag
	link    *Link
	id      uint32
	settled bool // by the peer
}

// outgoing is a delivery on its way, whose payload is head followed by tail.
type outgoing struct {
	tag        Tag
	head, tail []byte
	begun      bool
}

// outbound is the state of a link on which the peer receives.
type outbound struct {
	producer Producer
	backlog  []outgoing // waiting for credit, the session's window or the socket
	drain    bool       // the peer wants its credit used or given back
	drained  bool       // and the producer has no more than the backlog
	starved  bool       // the link is in Conn.starved
	settles  bool       // deliveries go settled
	unsent   []Tag
}

// Produce accepts an outbound link. The peer may have given credit already, so
// the caller then acts as if Ready had been called.
func (l *Link) Produce(terms Terms, producer Producer) {
	c := l.session.conn
	c.mu.Lock()
	defer c.unlock()
	if l.accept(&terms) {
		l.producer, l.settles = producer, l.Presettled || terms.Settled && l.senderMode == senderMixed
	}
}

// Credit returns how many more deliveries the peer wants, and whether it waits
// for Drained. While the connection is congested that is none; Ready follows.
func (l *Link) Credit() (credit int, drain bool) {
	c := l.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.phase != attached || c.draining {
		return 0, false
	}
	if l.congested() {
		if !l.starved {
			l.starved, c.starved = true, append(c.starved, l)
		}
		return 0, false
	}
	return int(min(l.credit, window)), l.drain && !l.drained
}

func (l *Link) congested() bool {
	return len(l.backlog) > 0 || len(l.session.conn.out.Data) >= congestedBytes
}

// takeStarved returns the links whose congestion has cleared.
func (c *Conn) takeStarved() (ready []*Link) {
	c.starved = slices.DeleteFunc(c.starved, func(l *Link) bool {
		if l.starved = l.phase == attached && l.congested(); !l.starved && l.phase == attached {
			ready = append(ready, l)
		}
		return !l.starved
	})
	return ready
}

// Backlog is the size of the deliveries that wait on all links. A handler that
// sends without asking for Credit must stop when this is large.
func (c *Conn) Backlog() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.backlogBytes
}

// Send delivers a message made of head and then tail, at once if the peer can
// take it and otherwise later. Head is copied; tail must never change. Send
// reports false if the link has ended.
func (l *Link) Send(tag Tag, head, tail []byte) bool {
	c := l.session.conn
	c.mu.Lock()
	defer c.unlock()
	if l.unsettled >= maxUnsettled {
		l.closeLocked(Errorf(DetachForced, "%d deliveries on this link are unsettled; settle them sooner", l.unsettled))
	}
	if l.phase != attached || c.out.sealed {
		return false
	}
	o := outgoing{tag: tag, head: head, tail: tail}
	if len(l.backlog) == 0 && l.write(&o) {
		return true
	}
	if err := c.charge(o.size()); err != nil {
		l.closeLocked(err)
		return false
	}
	if len(l.backlog) == 0 {
		c.backlogged = append(c.backlogged, l)
	}
	l.backlog = append(l.backlog, outgoing{tag, bytes.Clone(o.head), tail[len(tail)-len(o.tail):], o.begun})
	c.backlogBytes += o.size()
	return true
}

func (o *outgoing) size() int { return len(o.head) + len(o.tail) }

// write writes as many of o's frames as can go now, and reports whether that was all.
func (l *Link) write(o *outgoing) (done bool) {
	s, out := l.session, &l.session.conn.out
	if !o.begun && (l.credit == 0 || s.sending != nil) {
		return false
	}
	for s.peerWindow > 0 && len(out.Data) < congestedBytes && !out.sealed {
		f := out.begin(s.channel, typeTransfer)
		out.Uint(l.handle)
		if !o.begun {
			o.begun, s.sending = true, l
			l.beginDelivery(o.tag)
		}
		out.Uint(s.nextDeliveryID - 1)
		out.Binary(o.tag[:])
		out.Uint(0)
		out.Bool(l.settles)
		const trailingFields = 6
		room := s.conn.peerFrameSize - (len(out.Data) - f.start) - trailingFields
		done = o.size() <= room
		out.Bool(!done)
		out.Nulls(trailingFields - 1)
		out.End(f.list)
		head := min(room, len(o.head))
		tail := min(room-head, len(o.tail))
		out.Data = append(append(out.Data, o.head[:head]...), o.tail[:tail]...)
		o.head, o.tail = o.head[head:], o.tail[tail:]
		out.endPayload(f)
		s.nextOutgoingID++
		s.peerWindow--
		if done {
			s.sending = nil
			return true
		}
	}
	return false
}

func (l *Link) beginDelivery(tag Tag) {
	s := l.session
	if !l.settles {
		if s.unsettled == nil {
			s.unsettled = map[uint32]Sent{}
		}
		s.unsettled[s.nextDeliveryID] = Sent{Tag: tag, link: l, id: s.nextDeliveryID}
		l.unsettled++
	}
	s.nextDeliveryID++
	l.deliveryCount++
	l.credit--
}

// pump moves backlogs into the output while there is room.
func (c *Conn) pump() {
	for moved := len(c.backlogged) > 0; moved; {
		moved = false
		c.backlogged = slices.DeleteFunc(c.backlogged, func(l *Link) bool {
			moved = l.pump() || moved
			return len(l.backlog) == 0
		})
	}
	if len(c.backlogged) > 1 { // so that one link's long backlog does not keep the others waiting
		c.backlogged = append(c.backlogged[1:], c.backlogged[0])
	}
}

func (l *Link) pump() (moved bool) {
	for len(l.backlog) > 0 {
		o := &l.backlog[0]
		before := o.size()
		done := l.write(o)
		l.session.conn.shrinkBacklog(before - o.size())
		if !done {
			return moved
		}
		*o = outgoing{}
		l.backlog, moved = l.backlog[1:], true
	}
	l.backlog = nil
	l.finishDrain()
	return moved
}

func (c *Conn) shrinkBacklog(size int) {
	c.backlogBytes -= size
	c.refund(size)
}

// Drained says that the producer has sent all it has, so that a peer that is
// draining gets the rest of its credit back.
func (l *Link) Drained() {
	c := l.session.conn
	c.mu.Lock()
	defer c.unlock()
	if l.drained = true; len(l.backlog) == 0 {
		l.finishDrain()
	}
}

func (l *Link) finishDrain() {
	if l.drained && l.drain && l.phase == attached {
		l.deliveryCount += l.credit
		l.credit, l.drain = 0, false
		l.session.writeFlow(l, true)
	}
	l.drained = false
}

// Unsent returns the tags of the deliveries that had not gone whole when the link ended.
func (l *Link) Unsent() []Tag {
	c := l.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	return l.unsent
}

func (l *Link) dropOutbound() {
	s := l.session
	for i := range l.backlog {
		l.unsent = append(l.unsent, l.backlog[i].tag)
		s.conn.shrinkBacklog(l.backlog[i].size())
	}
	l.backlog = nil
	if s.sending == l {
		s.sending = nil
	}
	if !l.Inbound && l.unsettled > 0 {
		for id, sent := range s.unsettled {
			if sent.link == l {
				delete(s.unsettled, id)
			}
		}
	}
}
