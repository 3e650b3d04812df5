package amqp

import (
	"encoding/binary"
	"math"
)

// window is offered to every session: credit and the reader's pauses limit a peer instead.
const window = math.MaxInt32

// maxRange bounds the deliveries that one disposition settles, because go-amqp's
// work on a range grows with its square.
const maxRange = 32

// session uses the peer's channel number, and its links the peer's handles.
type session struct {
	conn    *Conn
	channel uint16
	links   map[uint32]*Link // changed by the reader alone

	nextIncomingID uint32
	nextOutgoingID uint32
	peerWindow     uint32 // transfer frames that the peer has room for
	nextDeliveryID uint32
	unsettled      map[uint32]Sent
	sending        *Link // whose delivery is partly written: frames of two never alternate

	accepted [2]acceptedRange // as sender, as receiver
}

// acceptedRange is a disposition that the writer has not taken yet, and so can still grow.
type acceptedRange struct {
	round       uint64
	lastAt      int
	first, last uint32
}

func (c *Conn) begin(p performative) error {
	fields := p.list.Items()
	fields.Skip(1)
	s := &session{
		conn: c, channel: p.channel, links: map[uint32]*Link{},
		nextIncomingID: fields.Uint32Or(0), peerWindow: fields.Uint32Or(0),
	}
	if err := undecodable(fields.Err()); err != nil {
		return err
	}
	if err := c.checkRoom(len(c.sessions), maxAnonymousSessions, "sessions"); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.unlock()
	if err := c.charge(sessionCost); err != nil {
		return &Error{Condition: ConnectionForced, Description: err.Description}
	}
	c.sessions[s.channel] = s
	f := c.out.begin(s.channel, typeBegin)
	c.out.Ushort(s.channel)
	c.out.Uint(s.nextOutgoingID)
	c.out.Uint(window)
	c.out.Uint(window)
	c.out.Uint(MaxLinks - 1)
	c.out.Nulls(3)
	c.out.end(f)
	return nil
}

func (s *session) end() {
	s.drop()
	c := s.conn
	c.mu.Lock()
	defer c.unlock()
	delete(c.sessions, s.channel)
	f := c.out.begin(s.channel, typeEnd)
	c.out.Null()
	c.out.end(f)
}

func (s *session) drop() {
	s.conn.mu.Lock()
	s.conn.refund(sessionCost)
	var cleanups []func()
	for _, l := range s.links {
		cleanups = append(cleanups, l.retire()...)
	}
	s.conn.links -= len(s.links)
	clear(s.links)
	s.conn.unlock()
	runAll(cleanups)
}

func runAll(functions []func()) {
	for _, f := range functions {
		f()
	}
}

func (s *session) link(handle uint32) (*Link, error) {
	if l := s.links[handle]; l != nil {
		return l, nil
	}
	return nil, Errorf(UnattachedHandle, "handle %d on channel %d names no link", handle, s.channel)
}

// flow takes in the peer's session window and, if the frame names a link, its credit.
func (s *session) flow(p performative) error {
	fields := p.list.Items()
	nextIncomingID, incomingWindow := fields.Uint32Or(0), fields.Uint32Or(0)
	fields.Skip(2)
	handle, hasLink := fields.Uint32()
	deliveryCount := fields.Uint32Or(0)
	credit, hasCredit := fields.Uint32()
	fields.Skip(1)
	drain, echo := fields.Bool(), fields.Bool()
	if err := undecodable(fields.Err()); err != nil {
		return err
	}
	var l *Link
	if hasLink {
		var err error
		if l, err = s.link(handle); err != nil {
			return err
		}
	}

	c := s.conn
	c.mu.Lock()
	s.peerWindow = remaining(incomingWindow, s.nextOutgoingID-nextIncomingID)
	if l != nil && !l.Inbound && hasCredit {
		l.credit, l.drain = remaining(credit, l.deliveryCount-deliveryCount), drain
	}
	c.pump()
	if echo && (l == nil || l.phase == attached) {
		s.writeFlow(l, false)
	}
	ready := c.takeStarved()
	if l != nil && l.phase == attached && !l.Inbound {
		ready = append(ready, l)
	}
	c.unlock()
	for _, l := range ready {
		l.producer.Ready()
	}
	return nil
}

// remaining is what is left of an allowance once what the peer had not yet seen is taken off.
func remaining(allowed, inFlight uint32) uint32 { return allowed - min(allowed, inFlight) }

// writeFlow reports the state of the session and, unless it is nil, of l.
func (s *session) writeFlow(l *Link, drained bool) {
	out := &s.conn.out
	f := out.begin(s.channel, typeFlow)
	out.Uint(s.nextIncomingID)
	out.Uint(window)
	out.Uint(s.nextOutgoingID)
	out.Uint(window)
	if l == nil {
		out.Nulls(4)
	} else {
		out.Uint(l.handle)
		out.Uint(l.deliveryCount)
		out.Uint(l.credit)
		out.Null()
	}
	out.Bool(drained)
	out.Bool(false)
	out.Null()
	out.end(f)
}

// writeDisposition settles a delivery. Accepted neighbours share a frame, except
// while the peer is anonymous, when the frames must not depend on timing.
func (s *session) writeDisposition(asReceiver bool, id uint32, state *State) {
	out, r := &s.conn.out, &s.accepted[0]
	if asReceiver {
		r = &s.accepted[1]
	}
	plain := state.Outcome == Accepted && state.Transaction == nil && !out.anonymous && !out.sealed
	if plain && r.round == out.round && id == r.last+1 && id != 0 && (asReceiver || id-r.first < maxRange) {
		r.last = id
		binary.BigEndian.PutUint32(out.Data[r.lastAt:], id)
		return
	}
	f := out.begin(s.channel, typeDisposition)
	out.Bool(asReceiver)
	out.Uint(id)
	lastAt := out.WideUint(id)
	out.Bool(true)
	state.write(&out.Writer)
	out.Bool(false)
	out.end(f)
	if plain {
		*r = acceptedRange{out.round, lastAt, id, id}
	}
}
