package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/halfway/broker/filter"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

const subs = "t/subscriptions/"

func TestCopiesFollowTheRules(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("t", Topic, Settings{TTL: time.Hour})
		r.sendText("t", "unheard")
		rules := []filter.Spec{
			sql("a", "colour = 'red'", ""), sql("b", "colour LIKE 'r%'", ""),
			sql("c", "1=1", "SET sys.Label = 'seen'; REMOVE colour"), sql("d", "colour = 'blue'", "SET n = 1"),
		}
		r.create(subs+"all", Subscription, Settings{})
		r.create(subs+"azure", Subscription, Settings{}, rules...)
		r.create(subs+"each", Subscription, Settings{CopyPerRule: true, TTL: time.Minute}, rules...)
		r.create(subs+"off", Subscription, Settings{Status: Disabled})
		r.create(subs+"label", Subscription, Settings{}, filter.Spec{Name: "l", Filter: filter.Filter{Correlation: &filter.Correlation{Label: "x"}}})
		r.restart()
		r.send("t", text("m", "colour", "red"))
		r.restart()
		all := r.drain("T/Subscriptions/ALL", "m")[0]
		r.equal("numbers and life", []any{all.Sequence, all.EnqueuedSequence, all.TTL}, []any{int64(1), int64(2), time.Hour})
		r.equal("the subscription's life", r.drain(subs+"each", "m m m")[0].TTL, time.Minute)
		r.drain(subs+"label", "")
		r.equal("copies for the disabled", r.counts(subs+"off").Total(), 0)

		r.equal("plain copy", r.lock(subs+"azure", "m").Properties, text("", "colour", "red").Properties)
		r.ok(r.source(subs+"azure").Settle(r.ctx, Settlement{Token: r.lock(subs+"azure", "m").Token, Outcome: DeadLetter, Reason: "why"}))
		changed := r.drain(subs+"azure"+dead, "m")[0]
		r.equal("changed copy", []any{changed.Subject.Text(), changed.ID, changed.Properties},
			[]any{"seen", all.ID, text("", message.RuleName, "c", message.DeadLetterReason, "why").Properties})
		counts := r.counts("t")
		r.equal("counts", []int{counts.Subscriptions, counts.SQLFilters, counts.CorrelationFilters}, []int{5, 10, 1})
		r.refused(fault.NotAllowed, second(r.source("t").Receive(r.ctx, PeekLock, 1, 0)))
		r.refused(fault.NotAllowed, second(r.entity(subs+"all").Send(r.ctx, text(""))))
	})
}

func TestFailingRulesDeadLetterTheirCopy(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("t", Topic, Settings{})
		r.create(subs+"filter", Subscription, Settings{}, sql("bad", "n = 1", ""), sql("good", "1=1", ""))
		r.create(subs+"action", Subscription, Settings{}, sql("bad", "1=1", "SET x = n / 2"))
		r.create(subs+"drop", Subscription, Settings{DropFilterErrors: true}, sql("bad", "n = 1", ""))
		r.create(subs+"session", Subscription, Settings{Sessions: true})
		r.create(subs+"given", Subscription, Settings{Sessions: true}, sql("r", "1=1", "SET sys.SessionId = n"))
		r.send("t", text("m", "n", "text"))
		r.restart()
		r.drain(subs+"filter", "m")
		r.equal("without a session resubmitted", must(r.source(subs+"session"+dead).Resubmit(r.ctx, Selection{})), 0)
		for name, reason := range map[string]string{"filter": filter.FilterFailed, "action": filter.ActionFailed, "session": "Session id is null."} {
			r.equal(name, property(r.drain(subs+name+dead, "m")[0], message.DeadLetterReason), reason)
		}
		r.equal("dropped", r.counts(subs+"drop").Total(), 0)
		r.equal("session from an action", must(r.source(subs+"given").AcceptNextSession(r.ctx, 0)).ID(), "text")
	})
}

func TestRulesChange(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		topic, s := r.create("t", Topic, Settings{}), r.create(subs+"s", Subscription, Settings{})
		r.ok(s.RemoveRule(r.ctx, "$default"))
		r.sendText("t", "unheard")
		r.ok(s.AddRule(r.ctx, sql("Red", "c = 'red'", "")))
		r.refused(fault.Conflict, s.AddRule(r.ctx, sql("RED", "1=1", "")))
		r.refused(fault.NotFound, s.UpdateRule(r.ctx, sql("green", "1=1", "")))
		r.refused(fault.NotFound, s.RemoveRule(r.ctx, "green"))
		r.refused(fault.NotAllowed, topic.AddRule(r.ctx, sql("r", "1=1", "")))
		if err := s.AddRule(r.ctx, sql("broken", "c = = 1", "")); err == nil || !strings.Contains(err.Error(), "5") {
			r.Errorf("a broken filter gave %v", err)
		}
		r.send("t", text("a", "c", "red"), text("x", "c", "blue"))
		r.ok(s.UpdateRule(r.ctx, sql("red", "c = 'blue'", "SET d = 1")))
		r.restart()
		r.send("t", text("x", "c", "red"), text("b", "c", "blue"))
		r.drain(subs+"s", "a b")
		r.equal("rules", must(r.entity(subs+"s").Rules()), []Rule{{sql("red", "c = 'blue'", "SET d = 1"), time.Now().UTC()}})
	})
}

func TestTopicStoresABodyOnce(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("t", Topic, Settings{})
		for i := range 20 {
			r.create(fmt.Sprint(subs, i), Subscription, Settings{}, sql("r", "1=1", []string{"", "SET x = 1"}[i%2]))
		}
		body := strings.Repeat("x", 100_000)
		r.send("t", text(body))
		for i := range 20 {
			if _, bytes := r.stored("p"); bytes < len(body) || bytes > len(body)+2000 || r.counts("t").Bytes > int64(len(body))+5000 {
				r.Fatalf("%d bytes stored and %d counted for %d subscriptions", bytes, r.counts("t").Bytes, 20-i)
			}
			if i%2 == 0 {
				r.restart()
				r.drain(fmt.Sprint(subs, i), body)
			} else {
				r.ok(r.entity(fmt.Sprint(subs, i)).Delete(r.ctx))
			}
		}
		packs, _ := r.stored("p")
		r.equal("packs", packs, 0)
	})
}

func TestTopicPublishesScheduledMessagesWhenTheyAreDue(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("t", Topic, Settings{DetectDuplicates: true, DuplicateWindow: 24 * time.Hour, TTL: time.Minute})
		r.send("t", later(time.Hour, withID("1", "a")), later(time.Hour, withID("1", "again")), later(time.Hour, text("b")))
		r.equal("waiting", bodies(r.peek("t")), "a b")
		r.create(subs+"late", Subscription, Settings{})
		r.restart()
		r.sleep(time.Hour)
		r.equal("the topic's new number", r.drain(subs+"late", "a b")[0].EnqueuedSequence, int64(3))
		r.equal("left in the topic", r.counts("t").Total(), 0)
	})
}

func TestTransientSubscriptions(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("t", Topic, Settings{})
		for _, name := range []string{"unused", "pushed", "polled"} {
			r.create(subs+name, Subscription, Settings{Transient: true})
		}
		in := r.attach(r.source(subs+"pushed").Attach, ReceiveAndDelete, 1)
		r.sendText("t", "a")
		a := r.lock(subs+"polled", "a")
		r.sleep(30 * time.Second)
		r.settle(subs+"polled", a, Complete)
		r.sleep(9 * time.Second)
		r.drain(subs+"polled", "")
		r.sleep(time.Minute)
		r.equal("alive", []bool{r.exists(subs + "unused"), r.exists(subs + "polled"), r.exists(subs + "pushed")}, []bool{false, false, true})
		in.Close()
		r.sleep(0)
		r.equal("subscriptions", r.counts("t").Subscriptions, 0)
	})
}

func TestLimitsOfSubscriptionsAndRules(t *testing.T) {
	t.Parallel()
	runRig(t, engines["pebble"], func(r *rig) {
		r.create("t", Topic, Settings{})
		rules := make([]filter.Spec, MaxRules)
		for i := range MaxSubscriptions {
			rules[i] = sql(fmt.Sprint("r", i), fmt.Sprintf("k = '%d'", i), "")
			r.create(fmt.Sprint(subs, i), Subscription, Settings{}, rules[i])
		}
		r.refused(fault.Quota, second(r.b.Create(r.ctx, names.MustParse(subs+"more"), Subscription, Settings{})))
		r.ok(r.entity(subs + "0").Delete(r.ctx))
		r.refused(fault.Quota, r.create(subs+"many", Subscription, Settings{}, rules...).AddRule(r.ctx, sql("more", "1=1", "")))
		r.send("t", text("m", "k", "77"))
		r.drain(subs+"77", "m")
		r.drain(subs+"many", "m")
		r.equal("other copies", r.counts("t").Bytes, int64(0))
	})
}
