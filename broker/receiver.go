package broker

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"
)

const (
	// A receiver gets at most this much at once, and then only after it has had
	// the chance to give its credit back; but always one message.
	handoutMessages = 1024
	handoutBytes    = 4 << 20
	// loadingBytes bounds what is being read for all of a namespace's receivers.
	loadingBytes = 64 << 20
)

// lane is the messages that are ready in a source or a session, and the
// receivers that compete for them.
type lane struct {
	source  *Source
	session *session // nil for the source's own
	ready   run
	hungry  fifo[*Receiver]
	stirred bool
}

// stir has l dispatched when the operation in progress ends.
func (l *lane) stir() {
	if b := l.source.entity.b; !l.stirred {
		l.stirred = true
		b.stirred.push(l)
	}
}

// dispatch deals ready messages to the receivers in turn.
func (l *lane) dispatch() {
	s := l.source
	if s.entity.deleted || s.entity.b.err != nil {
		l.stirred = false
		return
	}
	for expired := 0; l.hungry.len() > 0 && l.ready.Len() > 0; {
		if e := l.ready.first(); s.expired(e) {
			if expired++; expired > slice {
				l.yield()
				break
			}
			s.withdraw(e)
			s.expire(e)
			continue
		}
		r := l.hungry.pop()
		if r.queued = false; r.hasRoom() {
			r.take(l.ready.first())
			r.queue()
		}
	}
	l.stirred = false
	if l.session != nil {
		l.session.review()
	}
}

// yield puts the rest of a dispatch off until after the next commit.
func (l *lane) yield() {
	for l.hungry.len() > 0 {
		r := l.hungry.pop()
		r.queued = false
		r.starve()
	}
	l.source.entity.b.after(func(error) {}) // a buffer stages nothing else
}

// Handler gets what a Receiver is given. Its functions are callbacks, with the
// rules in the package's description.
type Handler struct {
	// Deliver gets messages in order, each of which has used one credit. The
	// slice and the messages' Properties slices are valid only during the call.
	// If it returns false, the messages go back as if they had not been taken,
	// but for those that it has marked as Spent.
	Deliver func([]Delivery) bool
	// Ended, which may be nil, is the last call unless Close came first. The
	// entity was deleted or disabled, the session lost, or the broker stopped.
	Ended func(error)
}

// Receiver is given messages as they become ready, as far as it has credit.
// Their locks outlive it.
type Receiver struct {
	lane     *lane // fixed, as are the next six
	mode     Mode
	lock     time.Duration // 0: the entity's
	handler  Handler
	session  *Session
	forwards bool // it is the broker's own, and its locks do not run out
	polls    bool // it wants one handout
	closed   atomic.Bool

	// The rest is guarded by Broker.mu.
	credit                 int
	ended, paused, starved bool
	queued                 bool     // it is in lane.hungry
	handout                *handout // in the current group
	delivering             bool     // it has a handout, in whichever group
	drained                func(unused int)
}

// Attach returns a receiver that has no credit yet. It must be closed.
func (s *Source) Attach(mode Mode, handler Handler) (*Receiver, error) {
	r := &Receiver{lane: &s.lane, mode: mode, handler: handler}
	if err := r.open(); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Receiver) open() error {
	s := r.lane.source
	return s.entity.stage(nil, func() error {
		if err := s.checkTake(r.session); err != nil {
			return err
		}
		if s.receivers == nil {
			s.receivers = map[*Receiver]struct{}{}
		}
		s.receivers[r] = struct{}{}
		if r.session != nil {
			r.session.receivers = append(r.session.receivers, r)
		}
		s.entity.attach(1)
		r.feed()
		return nil
	})
}

// checkTake is checkReceive for the holder of session, which may be nil.
func (s *Source) checkTake(session *Session) error {
	if session != nil && session.err != nil {
		return session.err
	}
	return s.checkReceive(session != nil)
}

// change runs an operation on r, unless it has ended.
func (r *Receiver) change(change func()) {
	if b := r.lane.source.entity.b; b.enter() == nil {
		defer b.leave()
		if !r.ended {
			change()
			r.feed()
		}
	}
}

// AddCredit lets r be given n more messages. A negative n takes credit back, as
// far as it is unused; the result is the change that was made.
func (r *Receiver) AddCredit(n int) (added int) {
	r.change(func() {
		added = min(max(n, -r.credit), math.MaxInt-r.credit)
		r.credit += added
	})
	return added
}

// Drain gives r what is ready, as far as its credit goes, takes the rest of the
// credit away, and calls done with that amount after the last Deliver. If r
// ends first, or is drained again, done is not called.
func (r *Receiver) Drain(done func(unused int)) { r.change(func() { r.drained = done }) }

// Close ends r. Messages on their way to it go back, though a call of Deliver
// may already have begun. Closing it again does nothing.
func (r *Receiver) Close() {
	r.closed.Store(true)
	r.change(r.detach)
}

func (r *Receiver) end(err error) {
	r.detach()
	if r.handler.Ended != nil {
		r.lane.source.entity.b.after(func(error) {
			if !r.closed.Load() {
				r.handler.Ended(err)
			}
		})
	}
}

func (r *Receiver) detach() {
	s := r.lane.source
	r.ended, r.credit = true, 0
	if r.queued {
		r.lane.hungry.remove(r)
	}
	if r.forwards {
		return
	}
	delete(s.receivers, r)
	if r.session != nil {
		r.session.forget(r)
	}
	if s.entity.grace = 0; r.polls {
		s.entity.grace = nextPollGrace
	}
	s.entity.attach(-1)
}

// feed acts on a change in what r can take.
func (r *Receiver) feed() {
	if r.ended {
		return
	}
	if r.queue(); r.queued && r.lane.ready.Len() > 0 {
		r.lane.dispatch()
	}
	// A poll's handout may turn out to be all damaged, and then it needs another.
	if r.drained != nil && (!r.polls || !r.delivering) && (r.credit == 0 || r.lane.ready.Len() == 0) {
		done, unused := r.drained, r.credit
		r.drained, r.credit, r.handout = nil, 0, nil
		r.lane.source.entity.b.after(func(err error) {
			if err == nil && !r.closed.Load() {
				done(unused)
			}
		})
	}
}

func (r *Receiver) queue() {
	if !r.queued && r.credit > 0 {
		r.queued = true
		r.lane.hungry.push(r)
	}
}

// hasRoom reports whether r can take a message now. If not, it is fed again
// when that changes.
func (r *Receiver) hasRoom() bool {
	b, h := r.lane.source.entity.b, r.handout
	switch {
	case r.credit == 0 || r.paused:
		return false
	case h == nil && r.delivering, h != nil && (len(h.items) >= handoutMessages || h.bytes >= handoutBytes):
		return false
	case b.loading >= loadingBytes:
		r.starve()
		return false
	}
	return true
}

// starve has r fed after the next commit.
func (r *Receiver) starve() {
	if b := r.lane.source.entity.b; !r.starved {
		r.starved, b.starved = true, append(b.starved, r)
	}
}

func (r *Receiver) take(e *entry) {
	s := r.lane.source
	if r.handout == nil {
		r.handout, r.delivering = s.newHandout(r.mode), true
		r.handout.receiver, r.handout.forwards, r.handout.lock = r, r.forwards, cmp.Or(r.lock, r.handout.lock)
		s.entity.touch()
	}
	r.credit--
	r.handout.take(e)
}

// deliver runs in the notifier.
func (r *Receiver) deliver(h *handout, deliveries []Delivery) {
	taken := true
	if r.forwards {
		h.source.forward(h, deliveries)
	} else if len(deliveries) > 0 {
		taken = !r.closed.Load() && r.handler.Deliver(deliveries)
	}
	b := h.source.entity.b
	b.lock()
	defer b.leave()
	for i := 0; !taken && i < len(deliveries); i++ {
		if !deliveries[i].Spent {
			h.source.giveBack(h.mode, h.items[i:i+1])
		}
	}
	if r.delivering = false; r.polls && !r.ended && len(deliveries) > 0 {
		r.detach()
	}
	if r.forwards && !r.ended {
		r.credit = math.MaxInt
	}
	r.feed()
}
