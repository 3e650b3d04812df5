package amqp

import (
	"example.com/halfway/internal/amqp/codec"
)

// Settlement modes of a link's sender and receiver.
const (
	senderSettled = 1
	senderMixed   = 2
	receiverFirst = 0
)

type phase uint8

const (
	attaching phase = iota // the peer waits for an answer
	attached
	retired // detached by one side at least
)

// Link is a link that a peer has asked for. Its exported fields never change.
type Link struct {
	Name string
	// Inbound is set if the peer sends, and clear if it receives.
	Inbound bool
	// Address is that of this side: the target of an inbound link, the source of an outbound one.
	Address string
	// PeerAddress is the other.
	PeerAddress string
	// Coordinator is set on an inbound link to the transaction coordinator.
	Coordinator bool
	// Presettled is set if the link's sender settles every delivery as it sends it.
	Presettled bool
	// Confirmed is set if the link's receiver settles only after its sender has.
	Confirmed bool
	// MaxMessageSize is the most that the peer takes, or 0 for no limit.
	MaxMessageSize uint64
	// Filter is the source's filter set and Properties the link's: maps, or null.
	Filter, Properties codec.Value

	session                  *session
	handle                   uint32
	senderMode, receiverMode uint8
	desired                  codec.Value

	// Guarded by Conn.mu.
	phase         phase
	cost          int // to the budget
	cleanups      []func()
	deliveryCount uint32
	credit        uint32
	unsettled     uint32
	inbound
	outbound
}

// Terms are what an accepted link's attach frame says besides what the peer asked for.
type Terms struct {
	// MaxMessageSize is the most that an inbound link takes.
	MaxMessageSize int
	// Filter is the filter set in force and Properties the link's: maps, or null.
	Filter, Properties codec.Value
	// Settled has an outbound link settle deliveries as it sends them, if the peer left that open.
	Settled bool
}

// SharesSession reports whether l and other are links of one session.
func (l *Link) SharesSession(other *Link) bool { return l.session == other.session }

// Desires reports whether the peer asked for a capability.
func (l *Link) Desires(capability string) bool {
	for v := range l.desired.All() {
		if v.Is(capability) {
			return true
		}
	}
	return l.desired.Is(capability)
}

func (s *session) attach(p performative) error {
	l, err := parseAttach(p.list)
	if err != nil {
		return err
	}
	c := s.conn
	if s.links[l.handle] != nil {
		return Errorf(HandleInUse, "handle %d on channel %d names a link already", l.handle, s.channel)
	}
	if err := c.checkRoom(c.links, maxAnonymousLinks, "links"); err != nil {
		return err
	}
	c.mu.Lock()
	l.session, s.links[l.handle] = s, l
	c.links++
	refusal := c.charge(linkCost + p.list.Size())
	if refusal == nil {
		l.cost = linkCost + p.list.Size()
	} else {
		l.closeLocked(refusal)
	}
	c.unlock()
	if refusal == nil {
		c.handler.Attach(l)
	}
	return nil
}

// maxAttachSize bounds what a link keeps of its attach frame.
const maxAttachSize = 8 << 10

func parseAttach(list codec.Value) (*Link, error) {
	if list.Size() > maxAttachSize {
		return nil, Errorf(ResourceLimitExceeded, "an attach frame has more than %d bytes; shorten its names and properties", maxAttachSize)
	}
	fields := list.Items()
	l := &Link{Name: fields.Text(), handle: fields.Uint32Or(0), Inbound: !fields.Bool()}
	l.senderMode, l.receiverMode = uint8(fields.Uint32Or(senderMixed)), uint8(fields.Uint32Or(receiverFirst))
	l.Presettled, l.Confirmed = l.senderMode == senderSettled, l.receiverMode != receiverFirst
	_, sourceList := describe(fields.Next())
	targetType, targetList := describe(fields.Next())
	fields.Skip(2)
	if count := fields.Uint32Or(0); l.Inbound {
		l.deliveryCount = count
	}
	l.MaxMessageSize = fields.Next().Uint()
	fields.Skip(1)
	l.desired, l.Properties = fields.Next().Clone(), fields.Typed(codec.Map).Clone()

	source, target := sourceList.Items(), targetList.Items()
	l.Address = source.Text()
	source.Skip(6)
	l.Filter = source.Typed(codec.Map).Clone()
	if l.Coordinator = l.Inbound && targetType == typeCoordinator; !l.Coordinator {
		l.PeerAddress = target.Text()
	}
	if l.Inbound {
		l.Address, l.PeerAddress = l.PeerAddress, l.Address
	}
	return l, undecodable(list.Validate(), fields.Err(), source.Err(), target.Err())
}

// accept answers the attach, unless the link has gone or the answer is more than the peer takes.
func (l *Link) accept(terms *Terms) bool {
	if l.phase != attaching {
		return false
	}
	c := l.session.conn
	if size := l.writeAttach(terms); size > c.peerFrameSize {
		c.out.Data = c.out.Data[:len(c.out.Data)-size]
		c.stopLocked(Errorf(FrameSizeTooSmall, "an attach frame needs %d bytes; raise max-frame-size", size))
		return false
	}
	l.phase = attached
	return true
}

// writeAttach answers the peer's attach, with a refusal if terms is nil.
func (l *Link) writeAttach(terms *Terms) (size int) {
	out := &l.session.conn.out
	f := out.begin(l.session.channel, typeAttach)
	out.String(l.Name)
	out.Uint(l.handle)
	out.Bool(l.Inbound)
	out.Ubyte(l.senderMode)
	out.Ubyte(l.receiverMode)
	if terms == nil {
		out.Nulls(2)
		terms = &Terms{}
	} else {
		l.writeTermini(&out.Writer, terms.Filter)
	}
	out.Null()
	out.Bool(false)
	if l.Inbound {
		out.Null()
	} else {
		out.Uint(0)
	}
	if terms.MaxMessageSize > 0 {
		out.Ulong(uint64(terms.MaxMessageSize))
	} else {
		out.Null()
	}
	out.Nulls(2)
	if terms.Properties.IsNull() {
		out.End(out.Map()) // Azure's Python clients fail at a null
	} else {
		out.Value(terms.Properties)
	}
	out.end(f)
	return len(out.Data) - f.start
}

func (l *Link) writeTermini(w *codec.Writer, filter codec.Value) {
	source, target := l.Address, l.PeerAddress
	if l.Inbound {
		source, target = target, source
	}
	list := beginTerminus(w, typeSource, source)
	w.Nulls(6)
	w.Value(filter)
	w.Nulls(3)
	w.End(list)
	if l.Coordinator {
		list = w.Composite(typeCoordinator)
		w.Symbols([]string{"amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"})
	} else {
		list = beginTerminus(w, typeTarget, target)
		w.Nulls(6)
	}
	w.End(list)
}

func beginTerminus(w *codec.Writer, descriptor uint64, address string) codec.Compound {
	list := w.Composite(descriptor)
	if address == "" {
		w.Null()
	} else {
		w.String(address)
	}
	return list
}

// OnDetach has cleanup called once when the link ends, however that happens. If
// it has ended, that is now. When the peer ends a link, it gets its answer only
// after the clean-ups have run.
func (l *Link) OnDetach(cleanup func()) {
	c := l.session.conn
	c.mu.Lock()
	gone := l.phase == retired
	if !gone {
		l.cleanups = append(l.cleanups, cleanup)
	}
	c.mu.Unlock()
	if gone {
		cleanup()
	}
}

// Close detaches the link, or refuses it if it has not been accepted.
func (l *Link) Close(err *Error) {
	c := l.session.conn
	c.mu.Lock()
	defer c.unlock()
	l.closeLocked(err)
}

func (l *Link) closeLocked(err *Error) {
	was := l.phase
	// The caller may hold locks that a clean-up needs.
	if cleanups := l.retire(); len(cleanups) > 0 {
		l.session.conn.tasks.Go(func() { runAll(cleanups) })
	}
	l.writeDetach(was, true, err)
}

// writeDetach ends the peer's view of a link that was in the given phase.
func (l *Link) writeDetach(was phase, closed bool, err *Error) {
	if was == retired {
		return
	}
	if was == attaching {
		l.writeAttach(nil)
	}
	out := &l.session.conn.out
	f := out.begin(l.session.channel, typeDetach)
	out.Uint(l.handle)
	out.Bool(closed)
	err.write(&out.Writer)
	out.end(f)
}

// retire frees what the link holds, and returns the clean-ups that are due.
func (l *Link) retire() (cleanups []func()) {
	if l.phase == retired {
		return nil
	}
	l.phase, cleanups, l.cleanups = retired, l.cleanups, nil
	l.session.conn.refund(l.cost)
	l.dropPartial()
	l.dropOutbound()
	return cleanups
}

func (s *session) detach(p performative) error {
	fields := p.list.Items()
	handle, closed := fields.Uint32Or(0), fields.Bool()
	if err := undecodable(fields.Err()); err != nil {
		return err
	}
	l, err := s.link(handle)
	if err != nil {
		return err
	}
	c := s.conn
	c.mu.Lock()
	was := l.phase
	cleanups := l.retire()
	delete(s.links, handle)
	c.links--
	c.mu.Unlock()
	runAll(cleanups)
	c.mu.Lock()
	defer c.unlock()
	l.writeDetach(was, closed, nil)
	c.pump() // the link may have been holding up its session
	return nil
}
