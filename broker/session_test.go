package broker

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/fault"
)

func TestSessionsHaveOneHolder(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{Sessions: true})
		r.refused(fault.NotAllowed, second(r.entity("q").Send(r.ctx, text("none"))))
		r.send("q", inSession("z", "z1"), inSession("", "blank"), inSession("z", "z2"))
		r.restart()
		q := r.source("q")
		r.refused(fault.NotAllowed, second(q.Receive(r.ctx, PeekLock, 1, 0)))
		r.refused(fault.NotAllowed, second(r.source("q"+dead).AcceptSession("z")))
		z, blank := must(q.AcceptNextSession(r.ctx, 0)), must(q.AcceptNextSession(r.ctx, 0))
		r.equal("oldest first", []string{z.ID(), blank.ID()}, []string{"z", ""})
		r.refused(fault.Timeout, second(q.AcceptNextSession(r.ctx, time.Second)))
		r.refused(fault.SessionUnavailable, second(q.AcceptSession("z")))
		r.equal("found again", must(q.Session("z", z.Token())) == z, true)
		r.refused(fault.SessionLockLost, second(q.Session("z", blank.Token())))
		r.equal("peek", bodies(must(q.PeekSession(r.ctx, "z", 0, 10))), "z1 z2")

		in := r.attach(z.Attach, PeekLock, 10)
		r.send("q", inSession("z", "z3"), inSession("", "other"))
		r.equal("the session's own", in.bodies(), "z1 z2 z3")
		r.settle("q", in.got[0], Complete)
		r.settle("q", in.got[1], Defer)
		r.refused(fault.MessageNotFound, second(blank.ReceiveDeferred(r.ctx, PeekLock, 3)))
		r.settle("q", must(z.ReceiveDeferred(r.ctx, PeekLock, 3))[0], DeadLetter)

		time.AfterFunc(time.Second, z.Close)
		next := must(q.AcceptNextSession(r.ctx, time.Minute))
		got := must(next.Receive(r.ctx, PeekLock, 10, 0))
		r.equal("after a close", []any{bodies(got), got[0].DeliveryCount}, []any{"z3", 0})
		r.refused(fault.SessionLockLost, in.ended())
		must(r.source("q"+dead).Resubmit(r.ctx, Selection{}))
		r.equal("resubmitted to its session", bodies(must(next.Receive(r.ctx, PeekLock, 10, 0))), "z2")
	})
}

func TestSessionLocksRunOut(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{Sessions: true, Lock: 10 * time.Second}).Source(Main)
		r.send("q", inSession("s", "a"))
		s := must(q.AcceptSession("s"))
		in := r.attach(s.Attach, PeekLock, 5)
		r.sleep(9 * time.Second)
		r.equal("renewed", must(s.Renew()), time.Now().Add(10*time.Second).UTC())
		r.sleep(9 * time.Second)
		r.equal("renewed by a message", must(q.Renew(in.got[0].Token)), []time.Time{s.LockedUntil()})
		r.sleep(9 * time.Second)
		r.ok(in.ended())
		r.sleep(time.Second)
		for _, err := range []error{
			in.ended(), second(s.Renew()), second(s.State(r.ctx)), s.SetState(r.ctx, nil),
			second(s.Receive(r.ctx, PeekLock, 1, 0)), q.Settle(r.ctx, Settlement{Token: in.got[0].Token}),
		} {
			r.refused(fault.SessionLockLost, err)
		}
		r.equal("count", r.peek("q")[0].DeliveryCount, 1)
	})
}

func TestSessionStateAndListing(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{Sessions: true})
		r.send("q", inSession("m", "a"))
		accept := func(id string) *Session { return must(r.source("q").AcceptSession(id)) }
		list := func(after time.Time, skip, limit int) []string {
			return must(r.source("q").Sessions(after, skip, limit))
		}
		early, late := accept("early"), accept("late")
		r.equal("no state", must(accept("idle").State(r.ctx)) == nil, true)
		r.ok(early.SetState(r.ctx, []byte{}))
		between := time.Now()
		r.sleep(time.Second)
		r.ok(late.SetState(r.ctx, []byte("one")))
		r.ok(late.SetState(r.ctx, []byte("two")))
		r.refused(fault.TooLarge, late.SetState(r.ctx, make([]byte, 256<<10+1)))
		r.equal("all", list(time.Time{}, 0, 10), []string{"early", "late", "m"})
		r.restart()
		r.equal("a page", list(time.Time{}, 1, 1), []string{"late"})
		r.equal("recent", list(between, 0, 10), []string{"late"})
		early, late = accept("early"), accept("late")
		r.equal("states", [][]byte{must(early.State(r.ctx)), must(late.State(r.ctx))}, [][]byte{{}, []byte("two")})
		r.ok(early.SetState(r.ctx, nil))
		early.Close()
		r.equal("sessions in memory", r.counts("q").Sessions, 2)
	})
}

func TestWaitingAcceptorsAreServedInOrderAndEnded(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{Sessions: true})
		sessions, errs := make([]*Session, 3), make([]error, 3)
		for i := range sessions {
			go func() { sessions[i], errs[i] = q.Source(Main).AcceptNextSession(r.ctx, time.Hour) }()
			synctest.Wait()
		}
		r.send("q", inSession("a", ""), inSession("a", ""), inSession("b", ""))
		r.ok(q.Delete(r.ctx))
		synctest.Wait()
		r.equal("sessions", []string{sessions[0].ID(), sessions[1].ID()}, []string{"a", "b"})
		r.refused(fault.NotFound, errs[2])
	})
}
