package broker

import (
	"time"

	"example.com/halfway/broker/message"
)

// slice is the most entries that a long job handles in one operation.
const slice = 1024

// alarm is a timer that only ever moves earlier. Broker.mu guards it.
type alarm struct {
	timer   *time.Timer
	timerAt int64 // 0 if the timer is not set
}

// needsAlarm reports whether a is yet to be set for at, which is 0 for never.
func (a *alarm) needsAlarm(at int64) bool { return at != 0 && (a.timerAt == 0 || at < a.timerAt) }

// setAlarm has ring called at a time. That must be the same function each time, and clear timerAt.
func (a *alarm) setAlarm(now, at int64, ring func()) {
	// Waking every hour follows a clock that is set, and cannot overflow.
	a.timerAt = min(at, now+time.Hour.Milliseconds())
	if wait := time.Duration(a.timerAt-now) * time.Millisecond; a.timer == nil {
		a.timer = time.AfterFunc(wait, ring)
	} else {
		a.timer.Reset(wait)
	}
}

func (a *alarm) stopAlarm() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// arm makes sure that e ticks no later than at, unless that is 0.
func (e *Entity) arm(at int64) {
	if e.needsAlarm(at) && !e.deleted && e.b.err == nil {
		e.setAlarm(e.b.now, at, e.tick)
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
