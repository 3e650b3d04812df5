package broker

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

func TestBrokerAgreesWithTheReference(t *testing.T) {
	t.Parallel()
	for name, seeds := range map[string]uint64{"pebble": 12, "postgres": 2} {
		for seed := range seeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				runRig(t, engines[name], func(r *rig) {
					newModel(r, seed).run(1500)
					r.restart() // what only a lock kept alive expires now, not while the books are checked
				})
			})
		}
	}
}

// model makes random calls on a broker and on the reference. Messages go to a
// plain queue, a queue with sessions, and a topic, one of whose subscriptions
// filters while the other forwards to a third queue.
type model struct {
	*rig
	random                           *rand.Rand
	plain, sessions, filtered, final *refQueue
	held                             map[string]*Session
	locks                            []modelLock // some have been lost
	sent                             int
}

type modelLock struct {
	queue   *refQueue
	message *refMessage
	address string
	token   Token
}

func newModel(r *rig, seed uint64) *model {
	r.config.Limits.CacheBytes = int64(1 + seed%2<<20)
	r.restart()
	queue := func(path string, kind Kind, settings Settings) *refQueue {
		settings.Lock, settings.MaxDeliveries = 20*time.Second, 3
		return &refQueue{path: path, settings: r.create(path, kind, settings).Settings(), seen: map[string]time.Time{}}
	}
	r.create("t", Topic, Settings{})
	m := &model{
		rig: r, random: rand.New(rand.NewPCG(seed, 0)), held: map[string]*Session{},
		plain:    queue("plain", Queue, Settings{DetectDuplicates: true, DuplicateWindow: 30 * time.Second, DeadLetterExpired: true}),
		sessions: queue("sessions", Queue, Settings{Sessions: true}),
		filtered: queue(subs+"filtered", Subscription, Settings{TTL: 5 * time.Minute}),
		final:    queue("final", Queue, Settings{}),
	}
	r.ok(r.entity(m.filtered.path).UpdateRule(r.ctx, sql("$Default", "sys.SessionId = 's0'", "SET note = 'rule'")))
	r.create(subs+"forwarding", Subscription, Settings{ForwardTo: to("final")})
	return m
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) queues() []*refQueue { return []*refQueue{m.plain, m.sessions, m.filtered, m.final} }

func (m *model) run(steps int) {
	for step := range steps {
		pick(m,
			m.sendSome, m.sendSome, m.sendSome, m.receive, m.receive, m.receive, m.receive, m.settleOne, m.settleOne, m.settleOne, m.settleOne,
			m.transact, m.renew, m.fetchDeferred, m.toggleSession, m.wait, m.rarely,
		)()
		m.sleep(0)
		for _, q := range m.queues() {
			q.advance(time.Now())
		}
		q := pick(m, m.queues()...)
		for _, isDead := range []bool{false, true} {
			want := q.where(func(x *refMessage) bool { return x.dead == isDead })
			m.same(fmt.Sprint("step ", step, ": ", q.address(isDead)), m.peek(q.address(isDead)), want[:min(len(want), MaxRead)])
		}
		m.equal("locked", m.counts(q.path).Locked, len(q.where(func(x *refMessage) bool { return x.locked && !x.dead })))
	}
}

func (q *refQueue) address(isDead bool) string { return q.path + map[bool]string{true: dead}[isDead] }

func (m *model) same(what string, got []Delivery, want []*refMessage) {
	m.Helper()
	var lines []string
	for _, d := range got {
		lines = append(lines, (&refMessage{
			sequence: d.Sequence, body: string(d.Body), deferred: d.State == message.Deferred, scheduled: d.State == message.Scheduled,
			deliveries: d.DeliveryCount, note: property(d, "note"), reason: property(d, message.DeadLetterReason),
		}).String())
	}
	m.equal(what, fmt.Sprint(lines), fmt.Sprint(want))
}

// draft returns a target, some messages, and the same send for the reference.
func (m *model) draft() (path string, messages []*message.Message, play func()) {
	path = pick(m, "plain", "sessions", "t")
	var plays []func()
	for range pick(m, 1, 1, 2, 7) {
		m.sent++
		id := fmt.Sprint(m.sent - m.random.IntN(3))
		x := refMessage{body: fmt.Sprint("m", m.sent), session: fmt.Sprint("s", m.random.IntN(4)), ttl: pick(m, 0, 0, 15*time.Second, time.Minute)}
		if path != "t" && m.random.IntN(6) == 0 {
			x.scheduled, x.notBefore = true, time.Now().Add(pick(m, 5*time.Second, 40*time.Second))
		}
		messages = append(messages, &message.Message{
			ID: message.String(id), Body: []byte(x.body), SessionID: message.String(x.session), TTL: x.ttl, ScheduledAt: x.notBefore,
		})
		plays = append(plays, func() {
			map[string]*refQueue{"plain": m.plain, "sessions": m.sessions, "t": m.final}[path].add(x, id, time.Now())
			if x.note = "rule"; path == "t" && x.session == "s0" {
				m.filtered.add(x, id, time.Now())
			}
		})
	}
	return path, messages, func() {
		for _, play := range plays {
			play()
		}
	}
}

func (m *model) sendSome() {
	path, messages, play := m.draft()
	m.send(path, messages...)
	play()
}

// taker is a Source or a Session, and the reference's messages that it can see.
func (m *model) taker() (q *refQueue, address string, held *Session, visible []*refMessage) {
	q, isDead := pick(m, m.queues()...), m.random.IntN(4) == 0
	if q == m.sessions && !isDead {
		if len(m.held) == 0 {
			return m.taker()
		}
		held = m.held[pick(m, slices.Sorted(maps.Keys(m.held))...)]
	}
	return q, q.address(isDead), held, q.where(func(x *refMessage) bool { return x.dead == isDead && (held == nil || x.session == held.ID()) })
}

func (m *model) took(q *refQueue, address string, held *Session, mode Mode, got []Delivery, want []*refMessage) {
	m.same("taken from "+address, got, want)
	for i, x := range want {
		if mode == ReceiveAndDelete {
			q.remove(x)
			continue
		}
		if x.locked, x.lockedUntil = true, time.Now().Add(q.settings.Lock); held != nil {
			x.lockedUntil = held.LockedUntil()
		}
		m.locks = slices.DeleteFunc(m.locks, func(l modelLock) bool { return l.message == x })
		m.locks = append(m.locks, modelLock{q, x, address, got[i].Token})
	}
	m.locks = m.locks[max(len(m.locks)-12, 0):]
}

func (m *model) receive() {
	q, address, held, visible := m.taker()
	receive, mode, limit := m.source(address).Receive, pick(m, PeekLock, PeekLock, ReceiveAndDelete), pick(m, 1, 2, 5)
	if held != nil {
		receive = held.Receive
	}
	want := slices.DeleteFunc(visible, func(x *refMessage) bool { return !x.ready() })
	m.took(q, address, held, mode, must(receive(m.ctx, mode, limit, 0)), want[:min(limit, len(want))])
}

func (m *model) fetchDeferred() {
	q, address, held, visible := m.taker()
	receive, mode := m.source(address).ReceiveDeferred, pick(m, PeekLock, ReceiveAndDelete)
	if held != nil {
		receive = held.ReceiveDeferred
	}
	if visible = slices.DeleteFunc(visible, func(x *refMessage) bool { return !x.deferred }); len(visible) == 0 {
		return
	}
	x := pick(m, visible...)
	got, err := receive(m.ctx, mode, x.sequence)
	switch {
	case x.locked:
		m.refused(fault.MessageNotFound, err)
	case x.ttl != 0 && !x.dead && !x.expires.After(time.Now()):
		m.refused(fault.MessageNotFound, err)
		q.expire(x)
	default:
		m.took(q, address, held, mode, got, []*refMessage{x})
	}
}

// attempt gives try a settlement of a lock that may have been lost.
func (m *model) attempt(try func(*Source, Settlement) error) (succeeded bool) {
	if len(m.locks) == 0 {
		return false
	}
	l := pick(m, m.locks...)
	s := Settlement{
		Token: l.token, Outcome: pick(m, Complete, Complete, Abandon, Abandon, Release, Defer, DeadLetter),
		Delay: pick(m, 0, 0, 10*time.Second), Reason: pick(m, "", "why"), Properties: pick(m, nil, text("", "note", fmt.Sprint(m.sent)).Properties),
	}
	switch err := try(m.source(l.address), s); {
	case !l.message.locked:
		m.equal(fmt.Sprint("lost lock in ", err), fault.CodeOf(err) == fault.LockLost || fault.CodeOf(err) == fault.SessionLockLost, true)
	case l.message.dead && s.Outcome == DeadLetter:
		m.refused(fault.NotAllowed, err)
	default:
		m.ok(err)
		l.queue.settle(l.message, s, time.Now())
		return true
	}
	return false
}

func (m *model) settleOne() {
	m.attempt(func(source *Source, s Settlement) error { return source.Settle(m.ctx, s) })
}

func (m *model) transact() {
	path, messages, play := m.draft()
	tx := m.b.Begin()
	defer tx.Rollback()
	m.ok(tx.Send(m.entity(path), messages...))
	if m.attempt(func(source *Source, s Settlement) error {
		if err := tx.Settle(source, s); err != nil {
			return err
		}
		return tx.Commit(m.ctx)
	}) {
		play()
	}
}

func (m *model) renew() {
	if len(m.locks) == 0 {
		return
	}
	l := pick(m, m.locks...)
	_, err := m.source(l.address).Renew(l.token)
	if m.equal("renewed", err == nil, l.message.locked); err != nil {
		return
	}
	until := time.Now().Add(l.queue.settings.Lock)
	if !until.After(l.message.lockedUntil) {
		until = l.message.lockedUntil.Add(time.Millisecond)
	}
	for _, x := range l.queue.messages {
		if x == l.message || l.address == "sessions" && !x.dead && x.session == l.message.session {
			x.lockedUntil = until
		}
	}
}

func (m *model) toggleSession() {
	id := fmt.Sprint("s", m.random.IntN(4))
	if held := m.held[id]; held != nil {
		held.Close()
		delete(m.held, id)
		for _, x := range m.sessions.where(func(x *refMessage) bool { return x.session == id && !x.dead }) {
			x.locked = false
		}
		return
	}
	held, err := m.source("sessions").AcceptNextSession(m.ctx, 0)
	if id, ok := m.sessions.nextSession(m.held); ok {
		m.ok(err)
		m.equal("next session", held.ID(), id)
		m.held[id] = held
	} else {
		m.refused(fault.Timeout, err)
	}
}

func (m *model) wait() {
	m.sleep(pick(m, time.Second, 4*time.Second, 11*time.Second))
	maps.DeleteFunc(m.held, func(_ string, held *Session) bool { return !held.LockedUntil().After(time.Now()) })
}

func (m *model) rarely() {
	switch q := pick(m, m.queues()...); m.random.IntN(3) {
	case 0:
		m.restart()
		clear(m.held)
		for _, l := range m.queues() {
			for _, x := range l.messages {
				x.locked = false
			}
		}
	case 1:
		want := q.where(func(x *refMessage) bool { return x.dead && !x.locked })
		m.equal("resubmitted", must(m.source(q.address(true)).Resubmit(m.ctx, Selection{})), len(want))
		for _, x := range want {
			q.remove(x)
			q.enqueue(&refMessage{body: x.body, session: x.session, note: x.note, ttl: x.ttl}, time.Now())
		}
	default:
		want := q.where(func(x *refMessage) bool { return !x.dead })
		want = want[:min(len(want), 20)]
		m.equal("purged", must(m.source(q.path).Purge(m.ctx, Selection{Limit: 20})), len(want))
		for _, x := range want {
			x.locked = false
			q.remove(x)
		}
	}
}
