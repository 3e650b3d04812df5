package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// Session is the lock on a session, which also locks the messages taken through
// it; they are settled at their Source. Once the lock has expired or been
// closed, its methods return fault.SessionLockLost.
type Session struct {
	session *session // fixed, as are the next two
	source  *Source
	token   Token

	// The rest is guarded by Broker.mu.
	until     int64
	timer     *time.Timer
	receivers []*Receiver
	err       error
}

func (x *session) hold() *Session {
	s := x.lane.source
	lock := s.entity.settings.Load().Lock
	held := &Session{session: x, source: s, token: newToken(newSecret(), int64(newSecret())), until: s.entity.b.now + lock.Milliseconds()}
	held.timer = time.AfterFunc(lock, held.expire)
	x.holder, s.holders[held] = held, struct{}{}
	x.setRank(0)
	s.entity.b.heldSessions++
	s.entity.attach(1)
	return held
}

// ID returns the session's id.
func (h *Session) ID() string { return h.session.id }

// Token returns the secret by which Source.Session finds h.
func (h *Session) Token() Token { return h.token }

// LockedUntil returns when the lock ends unless it is renewed.
func (h *Session) LockedUntil() time.Time {
	b := h.source.entity.b
	b.mu.Lock()
	defer b.mu.Unlock()
	return timeOf(h.until)
}

// Renew extends the lock by the lock duration, from now, and returns its end.
func (h *Session) Renew() (until time.Time, err error) {
	err = h.source.entity.stage(nil, func() error {
		if h.err == nil {
			until = timeOf(h.renew())
		}
		return h.err
	})
	return until, err
}

func (h *Session) renew() int64 {
	h.until = h.source.entity.renewed(h.until)
	return h.until
}

// Close ends the lock and its receivers. Unsettled messages become ready again
// without a delivery being counted. Closing it again does nothing.
func (h *Session) Close() {
	_ = h.source.entity.stage(nil, func() error { // an entity that is gone has ended h
		if h.err == nil {
			h.end(errSessionLost(h.ID()), false)
		}
		return nil
	})
}

func (h *Session) expire() {
	_ = h.source.entity.stage(nil, func() error { // as in Close
		switch left := h.until - h.source.entity.b.now; {
		case h.err != nil:
		case left > 0:
			h.timer.Reset(time.Duration(left) * time.Millisecond)
		default:
			h.end(errSessionLost(h.ID()), true)
		}
		return nil
	})
}

func (h *Session) end(err error, expired bool) {
	s, x := h.source, h.session
	h.err = err
	h.timer.Stop()
	for len(h.receivers) > 0 {
		h.receivers[0].end(err)
	}
	for e := x.locked.first(); e != nil; e = x.locked.first() {
		if s.withdraw(e); expired {
			s.entity.counters.LocksExpired++
			s.retry(e)
		} else {
			s.place(e)
		}
	}
	x.holder = nil
	delete(s.holders, h)
	s.entity.b.heldSessions--
	x.lane.stir()
	s.entity.grace = nextPollGrace
	s.entity.attach(-1)
}

func (h *Session) forget(r *Receiver) {
	h.receivers = slices.DeleteFunc(h.receivers, func(other *Receiver) bool { return other == r })
}

// Attach is Source.Attach for the session's messages. Closing the receiver does
// not close the session.
func (h *Session) Attach(mode Mode, handler Handler) (*Receiver, error) {
	r := &Receiver{lane: &h.session.lane, session: h, mode: mode, handler: handler}
	if err := r.open(); err != nil {
		return nil, err
	}
	return r, nil
}

// Receive is Source.Receive for the session's messages.
func (h *Session) Receive(ctx context.Context, mode Mode, limit int, wait time.Duration) ([]Delivery, error) {
	return poll(ctx, &Receiver{lane: &h.session.lane, session: h, mode: mode, credit: limit}, wait)
}

// ReceiveDeferred is Source.ReceiveDeferred for the session's messages.
func (h *Session) ReceiveDeferred(ctx context.Context, mode Mode, sequences ...int64) ([]Delivery, error) {
	return h.source.receiveDeferred(ctx, h, mode, sequences)
}

// State returns what SetState last stored, or nil. It must not be changed.
func (h *Session) State(ctx context.Context) ([]byte, error) {
	got, err := h.source.read(ctx, browse, func() ([]*entry, error) {
		if h.session.state.pack == nil {
			return nil, h.err
		}
		return []*entry{{body: h.session.state}}, h.err
	})
	switch {
	case len(got) == 0:
		return nil, err
	case got[0].BodyKind == message.BodyAbsent: // only the notice of damage has no body
		return nil, fault.New(fault.Internal, "the state of session %.200q is damaged in the store; set it again", h.ID())
	case got[0].Body == nil:
		return []byte{}, nil
	default:
		return got[0].Body, nil
	}
}

// SetState stores the session's state, which may be as large as a message and
// counts towards the entity's size. A nil state deletes it.
func (h *Session) SetState(ctx context.Context, state []byte) error {
	change, err := h.stateChange(state)
	if err != nil {
		return err
	}
	return h.source.entity.apply(ctx, change.run)
}

func (h *Session) stateChange(state []byte) (change, error) {
	e, x := h.source.entity, h.session
	if int64(len(state)) > e.MaxBodyBytes() {
		return change{}, e.errBodyTooLarge("state", len(state))
	}
	var frame []byte
	if state != nil {
		frame = newFrame(&message.Message{Body: state})
	}
	check := func() error {
		// A state that does not grow is taken even when there is no room, so
		// that receivers can go on to make some.
		growth := stateBytes(len(frame)) - stateBytes(int(x.state.size))
		if h.err != nil || growth <= 0 {
			return h.err
		}
		return cmp.Or(e.checkRoom(demand{bytes: growth, namespaceBytes: growth}), e.checkStore(int64(len(frame))))
	}
	return change{check, func() { x.setState(frame) }}, nil
}

// stateCost is charged for a session's state beside its bytes, as entryCost is for
// a message. It is about the memory of the session that the state keeps alive.
const stateCost = 384

func stateBytes(frame int) int64 { return int64(frame + min(frame, 1)*stateCost) }

func (x *session) retainState() {
	e := x.lane.source.entity
	e.retain(x.state)
	e.charge(stateCost)
}

func (x *session) releaseState() {
	if e := x.lane.source.entity; x.state.pack != nil {
		e.release(x.state)
		e.charge(-stateCost)
	}
}

func (x *session) setState(frame []byte) {
	e := x.lane.source.entity
	g := e.b.group
	e.touch()
	x.releaseState()
	key := g.cut(append(e.b.keys.record(g.arena, e.id, recordSession), x.id...))
	if frame == nil {
		x.state = ref{}
		g.batch.Delete(key)
		return
	}
	x.state, x.stateAt = e.keep(frame), e.b.now
	x.retainState()
	g.batch.Put(key, g.cut(x.state.append(appendInt(g.arena, x.stateAt), &pageCursor{})))
}
