package broker

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

func TestTransactionIsOneCommit(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		in, out, topic := r.create("in", Queue, Settings{}), r.create("out", Queue, Settings{}), r.create("t", Topic, Settings{})
		r.sendText("in", "a b")
		a, b := r.lock("in", "a"), r.lock("in", "b")
		tx, reused := r.b.Begin(), text("x")
		r.ok(tx.Send(out, reused))
		reused.Body[0] = 'y'
		r.ok(tx.Send(topic, reused))
		r.ok(tx.Settle(in.Source(Main), Settlement{Token: a.Token}))
		r.refused(fault.NotAllowed, tx.Settle(in.Source(Main), Settlement{Token: a.Token}))
		r.ok(tx.Settle(in.Source(Main), Settlement{Token: b.Token, Outcome: DeadLetter, Reason: "why"}))
		r.create(subs+"s", Subscription, Settings{})
		r.drain("out", "")
		before := int(r.store.commits.Load())
		r.ok(tx.Commit(r.ctx))
		r.equal("commits", int(r.store.commits.Load())-before, 1)
		r.refused(fault.NotAllowed, tx.Commit(r.ctx))
		r.restart()
		r.drain("in", "")
		r.drain("out", "x")
		r.drain(subs+"s", "y")
		r.equal("reason", property(r.drain("in"+dead, "b")[0], message.DeadLetterReason), "why")
	})
}

func TestFailedTransactionChangesNothing(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		in, out := r.create("in", Queue, Settings{}), r.create("out", Queue, Settings{MaxBytes: 1 << 10})
		r.sendText("in", "a")
		a := r.lock("in", "a")
		begin := func() *Transaction {
			tx := r.b.Begin()
			r.ok(tx.Settle(in.Source(Main), Settlement{Token: a.Token}))
			r.ok(tx.Send(out, text(strings.Repeat("x", 500))))
			return tx
		}
		begin().Rollback()

		tx := begin()
		r.ok(tx.Send(out, text(strings.Repeat("x", 500))))
		r.refused(fault.Quota, tx.Send(in, slices.Repeat([]*message.Message{{}}, MaxTransaction)...))
		r.refused(fault.Quota, tx.Commit(r.ctx))

		tx = begin()
		r.sleep(time.Minute)
		r.refused(fault.LockLost, tx.Commit(r.ctx))
		r.equal("held", []int{r.counts("in").Active, r.counts("out").Active}, []int{1, 0})
		r.equal("planned bytes", r.b.planned, int64(0))
	})
}

func TestATransactionSchedulesCancelsAndSetsState(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{})
		session := must(r.create("s", Queue, Settings{Sessions: true}).Source(Main).AcceptSession("one"))
		old := r.send("q", later(time.Hour, text("old")))
		plan := func() (*Transaction, []int64) {
			tx := r.b.Begin()
			r.ok(tx.CancelScheduled(q, old...))
			r.ok(tx.SetState(session, []byte("state")))
			return tx, must(tx.Schedule(q, later(time.Hour, text("a")), later(time.Hour, text("b"))))
		}
		tx, _ := plan()
		tx.Rollback()
		r.equal("after a rollback", []string{bodies(r.peek("q")), string(must(session.State(r.ctx)))}, []string{"old", ""})
		tx, numbers := plan()
		r.sendText("q", "meanwhile")
		r.ok(tx.Commit(r.ctx))
		r.equal("state", string(must(session.State(r.ctx))), "state")

		tx = r.b.Begin()
		r.ok(tx.Send(q, text("never")))
		r.ok(tx.SetState(session, nil))
		session.Close()
		r.refused(fault.SessionLockLost, tx.Commit(r.ctx))

		r.restart()
		r.equal("after the commit", bodies(r.peek("q")), "a b meanwhile")
		r.ok(r.entity("q").CancelScheduled(r.ctx, numbers[0]))
		r.sleep(time.Hour)
		r.drain("q", "meanwhile b")
	})
}
