package broker

import (
	"context"
	"strings"
	"time"

	"github.com/google/btree"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// session is the messages and the state of one session id. It exists while it
// has either, or a holder.
type session struct {
	id      string
	lane    lane
	all     run // of its entries in the main queue
	locked  run
	entries int // dead letters included
	holder  *Session
	rank    int64 // its key in Source.free; 0 if it is not there
	state   ref
	stateAt int64
}

// acceptor waits for the next session that becomes free.
type acceptor struct {
	result  chan error
	session *Session
}

func (s *Source) initSessions() {
	const degree = 16
	s.sessions, s.holders = map[string]*session{}, map[*Session]struct{}{}
	s.listed = btree.NewG(degree, func(x, y *session) bool { return x.id < y.id })
	s.free = btree.NewG(degree, func(x, y *session) bool { return x.rank < y.rank })
}

// session returns the session of that id, making it if need be.
func (s *Source) session(id string) *session {
	x := s.sessions[id]
	if x == nil {
		x = &session{id: strings.Clone(id)}
		x.lane = lane{source: s, session: x}
		s.sessions[x.id] = x
		s.listed.ReplaceOrInsert(x)
	}
	return x
}

// review offers x to acceptors, or forgets it, after a change.
func (x *session) review() {
	s := x.lane.source
	var rank int64
	if next := x.lane.ready.first(); next != nil && x.holder == nil {
		rank = next.sequence
	}
	if rank != 0 && s.acceptors.len() > 0 {
		a := s.acceptors.pop()
		a.session = x.hold()
		s.entity.attach(-1)
		a.result <- nil
		return
	}
	x.setRank(rank)
	if x.entries == 0 && x.holder == nil && x.state.pack == nil && s.sessions[x.id] == x {
		delete(s.sessions, x.id)
		s.listed.Delete(x)
	}
}

func (x *session) setRank(rank int64) {
	if x.rank == rank {
		return
	}
	free := x.lane.source.free
	if x.rank != 0 {
		free.Delete(x)
	}
	if x.rank = rank; rank != 0 {
		free.ReplaceOrInsert(x)
	}
}

func (s *Source) checkAccept() error {
	if err := s.checkReceive(true); err != nil || s.entity.b.heldSessions < MaxHeldSessions {
		return err
	}
	return fault.New(fault.Busy, "the namespace has its limit of %d sessions held; close some, and try again", MaxHeldSessions)
}

// AcceptSession locks the session of that id, whether or not it has messages,
// or returns fault.SessionUnavailable if another holds it.
func (s *Source) AcceptSession(id string) (held *Session, err error) {
	if tooLong(message.String(id)) {
		return nil, fault.New(fault.Invalid, "the session id is longer than %d characters; shorten it", MaxIDLength)
	}
	err = s.entity.stage(nil, func() error {
		if err := s.checkAccept(); err != nil {
			return err
		}
		x := s.session(id)
		if x.holder != nil {
			return fault.New(fault.SessionUnavailable, "session %q of %s is locked by another receiver; try again when it is closed", id, s)
		}
		held = x.hold()
		return nil
	})
	return held, err
}

// AcceptNextSession locks the free session whose next message is oldest. It
// waits for one, and returns fault.Timeout after wait, which may be 0.
func (s *Source) AcceptNextSession(ctx context.Context, wait time.Duration) (*Session, error) {
	a := &acceptor{result: make(chan error, 1)}
	err := s.entity.stage(nil, func() error {
		if err := s.checkAccept(); err != nil {
			return err
		}
		s.acceptors.push(a)
		s.entity.attach(1)
		if x, ok := s.free.Min(); ok {
			x.review()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case err := <-a.result:
		return a.session, err
	case <-timer.C:
		err = fault.New(fault.Timeout, "no session of %s became free within %v; try again", s, wait)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	b := s.entity.b
	b.lock()
	defer b.leave()
	switch {
	case len(a.result) == 0:
		s.acceptors.remove(a)
		s.entity.grace = nextPollGrace
		s.entity.attach(-1)
	case ctx.Err() == nil:
		return a.session, <-a.result
	case a.session != nil && a.session.err == nil: // it came as the caller left
		a.session.end(err, false)
	}
	return nil, err
}

// Session finds a held session again by its id and Session.Token, for a front
// end that keeps no state. Otherwise it returns fault.SessionLockLost.
func (s *Source) Session(id string, token Token) (held *Session, err error) {
	err = s.entity.stage(nil, func() error {
		x := s.sessions[id]
		if x == nil || x.holder == nil || x.holder.token != token {
			return errSessionLost(id)
		}
		held = x.holder
		return nil
	})
	return held, err
}

func errSessionLost(id string) error {
	return fault.New(fault.SessionLockLost, "the lock on session %.200q has expired or was released; accept the session again", id)
}

// Sessions returns up to limit ids in order, after skipping some. With a zero
// stateAfter they are those of the sessions with messages or state, and else of
// those whose state was set later than that.
func (s *Source) Sessions(stateAfter time.Time, skip, limit int) (ids []string, err error) {
	err = s.entity.stage(nil, func() error {
		if !s.RequiresSession() {
			return fault.New(fault.NotAllowed, "%s has no sessions", s)
		}
		s.listed.Ascend(func(x *session) bool {
			listed := x.state.pack != nil && timeOf(x.stateAt).After(stateAfter) || stateAfter.IsZero() && x.all.Len() > 0
			switch {
			case listed && skip > 0:
				skip--
			case listed && len(ids) < limit:
				ids = append(ids, x.id)
			}
			return len(ids) < limit
		})
		return nil
	})
	return ids, err
}
