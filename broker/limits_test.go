package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/halfway/broker/filter"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store"
)

const kib, mib, day = 1 << 10, 1 << 20, 24 * time.Hour

func onOneEngine(t *testing.T, test func(r *rig)) {
	t.Parallel()
	runRig(t, engines["pebble"], test)
}

func xs(count int) string { return strings.Repeat("x", count) }

func TestEachSettingHasItsRange(t *testing.T) {
	for what, limit := range map[string]struct {
		kind        Kind
		least, most int64
		set         func(*Settings, int64)
	}{
		"message size":     {Queue, kib, 100 * mib, func(s *Settings, n int64) { s.MaxMessageBytes = n }},
		"event size":       {Hub, kib, 100 * mib, func(s *Settings, n int64) { s.MaxMessageBytes = n }},
		"size":             {Topic, kib, 1 << 50, func(s *Settings, n int64) { s.MaxBytes = n }},
		"lock":             {Queue, int64(time.Second), int64(5 * time.Minute), func(s *Settings, n int64) { s.Lock = time.Duration(n) }},
		"duplicate window": {Queue, int64(20 * time.Second), int64(7 * day), func(s *Settings, n int64) { s.DuplicateWindow = time.Duration(n) }},
		"lifetime":         {Buffer, int64(time.Minute), int64(10 * time.Minute), func(s *Settings, n int64) { s.AutoDelete = time.Duration(n) }},
		"retained size":    {Hub, mib, 1 << 50, func(s *Settings, n int64) { s.RetainBytes = n }},
	} {
		for n, taken := range map[int64]bool{limit.least - 1: false, limit.least: true, limit.most: true, limit.most + 1: false} {
			var s Settings
			limit.set(&s, n)
			if _, err := s.Resolve(limit.kind); (err == nil) != taken {
				t.Errorf("a %s of %d: %v", what, n, err)
			}
		}
	}
	if s := must(Settings{}.Resolve(Buffer)); s.MaxBytes != 1<<30 || s.Capacity != 10 {
		t.Errorf("the defaults are %+v", s)
	}
	if l := (Limits{}).withDefaults(); l.Entities != 50_000 || l.PendingBytes != 256*mib || l.BufferedBytes != 64*mib {
		t.Errorf("the budgets are %+v", l)
	}
}

func TestEachOperationTakesItsFigureAndNoMore(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		q, hub := r.create("q", Queue, Settings{}), must(r.create("h", Hub, Settings{}).Hub())
		sessions := r.create("s", Queue, Settings{Sessions: true, Lock: 5 * time.Minute})
		held := must(sessions.Source(Main).AcceptSession("held"))
		r.create("t", Topic, Settings{})
		subscription := r.create(subs+"s", Subscription, Settings{})
		deferred := r.create("deferred", Queue, Settings{}).Source(Main)
		numbers := r.send("deferred", slices.Repeat([]*message.Message{text("")}, MaxRead+1)...)
		for _, d := range must(deferred.Receive(r.ctx, PeekLock, len(numbers), 0)) {
			r.settle("deferred", d, Defer)
		}
		send := func(to *Entity, change func(*message.Message)) error {
			return second(to.Send(r.ctx, with(withID("id", ""), change)))
		}
		addRule := func(spec filter.Spec) error {
			defer func() { _ = subscription.RemoveRule(r.ctx, spec.Name) }()
			return subscription.AddRule(r.ctx, spec)
		}
		// valued has one property, which takes n bytes in all.
		valued := func(name string, n int) message.Properties {
			sample := text("", name, xs(n-10)).Properties
			return text("", name, xs(n-10+n-sample.Size())).Properties
		}
		for _, limit := range []struct {
			what   string
			figure int
			code   fault.Code
			try    func(n int) error
		}{
			{"properties", 64 * kib, fault.TooLarge, func(n int) error {
				return send(q, func(m *message.Message) { m.Properties = valued("p", n-m.Size()+m.Properties.Size()) })
			}},
			{"a session id", 128, fault.Invalid, func(n int) error {
				return send(sessions, func(m *message.Message) { m.SessionID = message.String(xs(n)) })
			}},
			{"a session's state", 256 * kib, fault.TooLarge, func(n int) error { return held.SetState(r.ctx, make([]byte, n)) }},
			{"the delay of an abandon", int(7 * day / time.Second), fault.Invalid, func(n int) error {
				r.sendText("t", "a")
				return subscription.Source(Main).Settle(r.ctx, Settlement{Token: r.lock(subs+"s", "a").Token, Outcome: Abandon, Delay: time.Duration(n) * time.Second})
			}},
			{"a receive of deferred messages", 250, fault.Invalid, func(n int) error { return second(deferred.ReceiveDeferred(r.ctx, PeekLock, numbers[:n]...)) }},
			{"a transaction", 100, fault.Quota, func(n int) error {
				tx := r.b.Begin()
				defer tx.Rollback()
				return tx.Send(q, slices.Repeat([]*message.Message{text("")}, n)...)
			}},
			{"a rule's name", 50, fault.Invalid, func(n int) error { return addRule(filter.Spec{Name: xs(n)}) }},
			{"an action", 1024, fault.Invalid, func(n int) error { return addRule(sql("r", "1=1", "SET a='"+xs(n-len("SET a=''"))+"'")) }},
			{"parameters", 16 * kib, fault.Invalid, func(n int) error {
				return addRule(filter.Spec{Name: "r", Filter: filter.Filter{SQL: &filter.SQL{Text: "a=@p", Parameters: valued("@p", n)}}})
			}},
			{"a correlation filter", 16 * kib, fault.Invalid, func(n int) error {
				return addRule(filter.Spec{Name: "r", Filter: filter.Filter{Correlation: &filter.Correlation{Properties: valued("p", n)}}})
			}},
			{"a joined string", 32 * kib, fault.Internal, func(n int) error {
				return second(must(filter.Compile(sql("r", "a + 'x' = ''", ""))).Match(text("", "a", xs(n-1))))
			}},
			{"an owner's name", 128, fault.Invalid, func(n int) error { return second(hub.Claim(r.ctx, "g", Ownership{Owner: xs(n)})) }},
		} {
			if err := limit.try(limit.figure); err != nil {
				r.Errorf("%s at %d: %v", limit.what, limit.figure, err)
			}
			if err := limit.try(limit.figure + 1); err == nil || fault.CodeOf(err) != limit.code {
				r.Errorf("%s past %d: %v (%s)", limit.what, limit.figure, err, fault.CodeOf(err))
			}
		}
	})
}

func TestEachCountHasItsLimit(t *testing.T) {
	t.Parallel()
	hub := func(r *rig, path string) *EventHub {
		if !r.exists(path) {
			r.create(path, Hub, Settings{Partitions: 32})
		}
		return must(r.entity(path).Hub())
	}
	for what, limit := range map[string]struct {
		figure int
		code   fault.Code
		add    func(r *rig, i int) error
	}{
		"consumer groups": {100, fault.Quota, func(r *rig, i int) error {
			return second(hub(r, "h").Open(ReadOptions{Group: fmt.Sprint("g", i)}))
		}},
		"readers of a partition": {1000, fault.Quota, func(r *rig, _ int) error { return second(hub(r, "h").Open(ReadOptions{})) }},
		"readers of a namespace": {20_000, fault.Quota, func(r *rig, i int) error { return second(hub(r, "h").Open(ReadOptions{Partition: i % 32})) }},
		"sessions held": {100_000, fault.Busy, func(r *rig, i int) error {
			if i == 0 {
				r.create("q", Queue, Settings{Sessions: true})
			}
			return second(r.source("q").AcceptSession(fmt.Sprint(i)))
		}},
		"rules, in a budget of 10 entities": {40, fault.Quota, func(r *rig, i int) error {
			if i == 0 {
				r.b.SetBudget(10, 0)
				r.create("t", Topic, Settings{})
				return second(r.b.Create(r.ctx, names.MustParse(subs+"s"), Subscription, Settings{}))
			}
			return r.entity(subs+"s").AddRule(r.ctx, filter.Spec{Name: fmt.Sprint(i)})
		}},
	} {
		runRig(t, engines["pebble"], func(r *rig) {
			for i := range limit.figure {
				r.ok(limit.add(r, i))
			}
			if err := limit.add(r, limit.figure); err == nil || fault.CodeOf(err) != limit.code {
				r.Errorf("%s past %d: %v", what, limit.figure, err)
			}
		})
	}
}

func TestASendATransactionAndAllTransactionsAreBounded(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		// Each copy that an action makes counts whole, so little need be sent.
		topic := r.create("t", Topic, Settings{})
		rules := make([]filter.Spec, 32)
		for i := range rules {
			rules[i] = sql(fmt.Sprint(i), "1=1", "SET a=1")
		}
		r.create(subs+"s", Subscription, Settings{}, rules...)
		inMiB := func(n int) []*message.Message {
			return slices.Repeat([]*message.Message{text("", "p", xs(62*kib+700))}, n/2)
		}
		r.refused(fault.TooLarge, second(topic.Send(r.ctx, inMiB(202)...)))
		first, next := r.b.Begin(), r.b.Begin()
		defer first.Rollback()
		defer next.Rollback()
		r.ok(first.Send(topic, inMiB(196)...))
		r.refused(fault.TooLarge, first.Send(topic, inMiB(4)...))
		r.ok(next.Send(topic, inMiB(56)...))
		r.ok(next.Send(topic, inMiB(4)...))
		r.refused(fault.Busy, next.Send(topic, inMiB(2)...))
	})
}

func TestWhatIsAddedToMessagesAndSessionsCountsAsStorage(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		r.b.SetBudget(10, 100*kib)
		r.create("q", Queue, Settings{})
		r.send("q", text("a"), text("b"), text("c"))
		deadLetter := func(body string, size int) error {
			return r.source("q").Settle(r.ctx, Settlement{Token: r.lock("q", body).Token, Outcome: DeadLetter, Description: xs(size)})
		}
		r.ok(deadLetter("a", 62*kib))
		r.ok(deadLetter("b", 62*kib))
		r.refused(fault.Quota, deadLetter("c", kib))
		must(r.source("q"+dead).Purge(r.ctx, Selection{}))

		source, states := r.create("s", Queue, Settings{Sessions: true}).Source(Main), 0
		for ; states < kib && must(source.AcceptSession(fmt.Sprint(states))).SetState(r.ctx, []byte{}) == nil; states++ {
		}
		r.equal("empty states that fit", states < 100*kib/stateCost && states > 200, true)
	})
}

func TestManyReadersReadLessAhead(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		hub := must(r.create("h", Hub, Settings{Partitions: 32}).Hub())
		must(hub.Append(r.ctx, Batch{Events: slices.Repeat([]*message.Message{text(xs(40 * kib))}, 50)}))
		ahead := func() int {
			reader := must(hub.Open(ReadOptions{}))
			defer reader.Close()
			must(reader.Read(r.ctx, 1, func(*Event) bool { return true }))
			return len(reader.held)
		}
		r.equal("chunks held by one alone", ahead(), 11)
		for i := range 4096 {
			must(hub.Open(ReadOptions{Partition: i % 32}))
		}
		r.equal("chunks held by one of many", ahead(), 0)
	})
}

// silentStore never answers a commit.
type silentStore struct{ store.Store }

func (silentStore) Commit(ctx context.Context, _ *store.Batch) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestACommitHasAMinute(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{})
		r.sleep(0)
		r.b.config.Store = silentStore{r.store}
		start := time.Now()
		r.refused(fault.Unavailable, second(q.Send(r.ctx, text("a"))))
		<-r.b.Done()
		r.equal("the wait", time.Since(start), time.Minute)
		r.restart()
	})
}

func TestANamespaceHasItsLimitOfEntities(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		settings := must(Settings{}.Resolve(Subscription))
		for topic := range 25 {
			r.create(fmt.Sprint("t", topic), Topic, Settings{})
			for i := range 1999 { // without waiting for each commit
				must(r.b.claimAndCreate(r.ctx, definition{Path: names.MustParse(fmt.Sprintf("t%d/subscriptions/%d", topic, i)), Kind: Subscription, Settings: settings}, nil))
			}
		}
		r.equal("entities", r.b.Usage().Entities, 50_000)
		r.refused(fault.Quota, second(r.b.Create(r.ctx, names.MustParse("more"), Queue, Settings{})))
		for topic := range 25 {
			r.ok(r.entity(fmt.Sprint("t", topic)).Delete(r.ctx))
		}
	})
}

func TestANamespaceHasItsLimitOfUncommittedMessages(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{MaxMessageBytes: 4 * mib})
		resume, m := r.store.stall(), &message.Message{Body: make([]byte, 4*mib)}
		r.ok(q.SendAsync(nil, m))
		r.sleep(0)
		for range 256/4 - 1 {
			r.ok(q.SendAsync(nil, m))
		}
		r.refused(fault.Busy, q.SendAsync(nil, text("")))
		r.ok(q.stage(nil, func() error { // which spares the store all but the first
			for s := q.Source(Main); s.all.Len() > 0; {
				e := s.all.first()
				s.withdraw(e)
				s.remove(e)
			}
			return nil
		}))
		resume()
		r.sleep(0)
		r.sendText("q", "afterwards")
	})
}

func TestHowLateRetentionMayBe(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		for retention, late := range map[time.Duration]time.Duration{time.Second: 250 * time.Millisecond, time.Minute: 6 * time.Second, time.Hour: 30 * time.Second} {
			e := r.create("h", Hub, Settings{Retention: retention})
			for range 2 { // the second falls due just after a trim
				must(must(e.Hub()).Append(r.ctx, Batch{Events: []*message.Message{text("")}}))
				r.sleep(time.Millisecond)
			}
			r.sleep(retention - 2*time.Millisecond)
			r.equal("events when the first is due", r.counts("h").Active, 1)
			r.sleep(late)
			r.equal(fmt.Sprint("events ", late, " later"), r.counts("h").Active, 0)
			r.ok(e.Delete(r.ctx))
		}
	})
}
