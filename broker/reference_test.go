package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// The reference is the broker's rules written the plainest way: a list of
// messages for each queue, searched from the start for every question.

type refMessage struct {
	body, session, note, reason string
	sequence                    int64
	dead, deferred, scheduled   bool
	deliveries                  int
	ttl                         time.Duration
	expires, notBefore          time.Time
	locked                      bool
	lockedUntil                 time.Time
}

func (m *refMessage) String() string {
	state := map[bool]int{true: 1}[m.deferred] + map[bool]int{true: 2}[m.scheduled]
	return fmt.Sprintf("%d %s state=%d count=%d note=%s reason=%s", m.sequence, m.body, state, m.deliveries, m.note, m.reason)
}

type refQueue struct {
	path     string
	settings Settings
	last     int64
	messages []*refMessage
	seen     map[string]time.Time
}

func (q *refQueue) add(m refMessage, id string, now time.Time) {
	if at, ok := q.seen[id]; q.settings.DetectDuplicates && ok && now.Sub(at) < q.settings.DuplicateWindow {
		return
	}
	q.seen[id] = now
	if q.settings.TTL != 0 && (m.ttl == 0 || m.ttl > q.settings.TTL) {
		m.ttl = q.settings.TTL
	}
	q.enqueue(&m, now)
}

func (q *refQueue) enqueue(m *refMessage, now time.Time) {
	q.last++
	m.sequence, m.expires = q.last, now.Add(m.ttl)
	q.messages = append(q.messages, m)
}

func (q *refQueue) remove(m *refMessage) {
	q.messages = slices.DeleteFunc(q.messages, func(other *refMessage) bool { return other == m })
}

func (q *refQueue) where(test func(*refMessage) bool) []*refMessage {
	return slices.DeleteFunc(slices.Clone(q.messages), func(m *refMessage) bool { return !test(m) })
}

func (m *refMessage) ready() bool { return !m.locked && !m.deferred && m.notBefore.IsZero() }

func (m *refMessage) kill(reason string) {
	m.dead, m.deferred, m.locked, m.notBefore, m.reason = true, false, false, time.Time{}, reason
}

func (q *refQueue) fail(m *refMessage) {
	if m.locked = false; m.dead {
		return
	}
	if m.deliveries++; m.deliveries >= q.settings.MaxDeliveries {
		m.kill("MaxDeliveryCountExceeded")
	}
}

func (q *refQueue) expire(m *refMessage) {
	if q.settings.DeadLetterExpired {
		m.kill("TTLExpiredException")
	} else {
		q.remove(m)
	}
}

func (q *refQueue) settle(m *refMessage, s Settlement, now time.Time) {
	m.locked = false
	if note, ok := s.Properties.Get("note"); ok {
		m.note = note.Text()
	}
	switch s.Outcome {
	case Complete:
		q.remove(m)
	case Abandon:
		if s.Delay > 0 && !m.deferred {
			m.notBefore = now.Add(s.Delay)
		}
		q.fail(m)
	case Defer:
		m.deferred = true
	case DeadLetter:
		m.kill(s.Reason)
	case Release:
	}
}

// due returns when something next happens to m by itself, if anything does.
func (m *refMessage) due() (time.Time, bool) {
	switch {
	case m.locked:
		return m.lockedUntil, true
	case !m.notBefore.IsZero():
		return m.notBefore, true
	default:
		return m.expires, m.ttl != 0 && !m.dead && !m.deferred
	}
}

// advance plays everything that happens up to now, in order.
func (q *refQueue) advance(now time.Time) {
	when := func(m *refMessage) time.Time { at, _ := m.due(); return at }
	for {
		due := q.where(func(m *refMessage) bool { at, ok := m.due(); return ok && !at.After(now) })
		if len(due) == 0 {
			return
		}
		m := slices.MinFunc(due, func(x, y *refMessage) int {
			return cmp.Or(when(x).Compare(when(y)), cmp.Compare(x.sequence, y.sequence))
		})
		switch at := when(m); {
		case m.locked:
			q.fail(m)
		case m.scheduled:
			q.remove(m)
			m.scheduled, m.notBefore = false, time.Time{}
			q.enqueue(m, at)
		case !m.notBefore.IsZero():
			m.notBefore = time.Time{}
		default:
			q.expire(m)
		}
	}
}

// nextSession returns the id of the session with the oldest ready message among
// those that are not held.
func (q *refQueue) nextSession(held map[string]*Session) (string, bool) {
	taken := slices.Collect(maps.Keys(held))
	for _, m := range q.messages {
		if !m.dead && m.ready() && !slices.Contains(taken, m.session) {
			return m.session, true
		}
	}
	return "", false
}
