package broker

import (
	"context"
	"errors"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

const (
	// slice is the most entries that a long job handles in one operation.
	slice = 1024

	firstReceiverGrace = time.Minute
	nextPollGrace      = 10 * time.Second
	// accessPrecision is how stale the stored time of access may be.
	accessPrecision = time.Minute
)

// deadlines is a heap of the entries that wait for a time: the end of their
// lock, of their delay, or of their life. It is not container/heap, which
// would allocate for every lock.
type deadlines []deadline

type deadline struct {
	at    int64
	entry *entry
}

// before keeps messages that are scheduled for one time in their order.
func (d deadline) before(other deadline) bool {
	return d.at < other.at || d.at == other.at && d.entry.sequence < other.entry.sequence
}

// settle puts d in the heap, starting from the vacant index i.
func (h deadlines) settle(i int, d deadline) {
	put := func(i int, d deadline) { h[i], d.entry.deadline = d, int32(i+1) }
	for parent := (i - 1) / 2; i > 0 && d.before(h[parent]); i, parent = parent, (parent-1)/2 {
		put(i, h[parent])
	}
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(d) {
			break
		}
		put(i, h[child])
	}
	put(i, d)
}

func (e *Entity) setDeadline(entry *entry, at int64) {
	if entry.deadline == 0 {
		e.deadlines = append(e.deadlines, deadline{})
		entry.deadline = int32(len(e.deadlines))
	}
	e.deadlines.settle(int(entry.deadline-1), deadline{at, entry})
	e.arm(at)
}

func (e *Entity) clearDeadline(entry *entry) {
	if entry.deadline == 0 {
		return
	}
	i, end := int(entry.deadline-1), len(e.deadlines)-1
	last := e.deadlines[end]
	e.deadlines[end], entry.deadline = deadline{}, 0
	if e.deadlines = e.deadlines[:end]; i < end {
		e.deadlines.settle(i, last)
	} else if end == 0 && cap(e.deadlines) > 4*slice {
		e.deadlines = nil
	}
}

// arm makes sure that e ticks no later than at, unless that is 0.
func (e *Entity) arm(at int64) {
	if at == 0 || e.timerAt != 0 && e.timerAt <= at || e.deleted || e.b.err != nil {
		return
	}
	// Waking every hour follows a clock that is set, and cannot overflow.
	at = min(at, e.b.now+time.Hour.Milliseconds())
	e.timerAt = at
	wait := time.Duration(at-e.b.now) * time.Millisecond
	if e.timer == nil {
		e.timer = time.AfterFunc(wait, e.tick)
	} else {
		e.timer.Reset(wait)
	}
}

func (e *Entity) nextDeadline() int64 {
	at := earliest(e.idleDeadline(), e.duplicates.deadline(e.settings.Load().DuplicateWindow))
	if len(e.deadlines) > 0 {
		at = earliest(at, e.deadlines[0].at)
	}
	return at
}

// earliest returns the lesser of two times or durations, of which 0 is none.
func earliest(a, b int64) int64 {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

func (e *Entity) tick() {
	if e.enter() != nil {
		return
	}
	b := e.b
	defer b.leave()
	for n := 0; n < slice && len(e.deadlines) > 0 && e.deadlines[0].at <= b.now; n++ {
		entry := e.deadlines[0].entry
		e.Source(entry.part).reach(entry)
	}
	e.forgetDuplicates()
	if e.idle() {
		e.retiring = true
		b.tasks.Go(e.retire)
	}
	e.timerAt = 0
	e.arm(e.nextDeadline())
}

// reach acts on an entry whose deadline has come.
func (s *Source) reach(e *entry) {
	locked := e.lock != 0
	s.withdraw(e)
	switch {
	case locked:
		s.entity.counters.LocksExpired++
		s.retry(e)
	case e.state == message.Scheduled:
		if !s.entity.volatile() {
			s.entity.touch()
		}
		if s.entity.kind != Topic {
			e.origin = s.entity.lastSequence + 1
			s.requeue(e)
			return
		}
		// The topic's forwarder publishes it, and that gives it its new number.
		s.unlist(e)
		e.state, e.expiresAt = message.Active, 0
		e.setNotBefore(0)
		s.relist(e)
	case e.extra().notBefore != 0:
		e.setNotBefore(0)
		s.place(e)
	default:
		s.expire(e)
	}
}

// touch notes that e has been used.
func (e *Entity) touch() {
	e.idleSince = e.b.now
	e.noteAccess()
	if e.topic != nil {
		e.topic.touch()
	}
}

func (e *Entity) noteAccess() {
	if e.accessedAt = e.b.now; e.accessedAt-e.savedAccess > accessPrecision.Milliseconds() {
		e.saveCounter()
	}
}

// attach counts receivers that come or go. While there is one, e is not idle.
func (e *Entity) attach(change int) {
	e.touch()
	for ; e != nil; e = e.topic {
		if e.attached += change; e.attached == 0 {
			e.arm(e.idleDeadline())
		}
	}
}

// idleDeadline returns when e is deleted unless it is used first, or 0.
func (e *Entity) idleDeadline() int64 {
	settings := e.settings.Load()
	switch {
	case e.attached > 0 || e.retiring:
		return 0
	case settings.Transient && e.grace > 0 && e.Source(Main).locked > 0:
		return e.b.now + e.grace.Milliseconds()
	case settings.Transient:
		return e.idleSince + e.grace.Milliseconds()
	case settings.AutoDelete == 0:
		return 0
	case e.Source(Main).scheduled > 0 && !e.volatile():
		return e.b.now + settings.AutoDelete.Milliseconds()
	default:
		return e.idleSince + settings.AutoDelete.Milliseconds()
	}
}

func (e *Entity) idle() bool {
	at := e.idleDeadline()
	return at != 0 && at <= e.b.now
}

func (e *Entity) retire() {
	err := e.deleteIf(context.Background(), func() bool {
		e.retiring = false
		e.arm(e.idleDeadline())
		return e.idle()
	})
	switch {
	case err == nil:
		e.b.config.Logger.Info("deleted an idle entity", "kind", e.kind, "path", e.path)
	case !errors.Is(err, errStillWanted) && !errors.Is(err, fault.NotFound) && e.b.Err() == nil:
		e.b.config.Logger.Warn("cannot release the name of an idle entity", "path", e.path, "error", err)
	}
}
