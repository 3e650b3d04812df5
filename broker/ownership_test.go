package broker

import (
	"errors"
	"sync/atomic"
	"testing"

	"example.com/halfway/internal/fault"
)

func TestFormerOwnerWritesNothing(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{})
		r.sendText("q", "a")
		former := r.b
		defer former.Close()
		r.b = must(Open(r.ctx, r.config))
		r.refused(fault.Unavailable, second(q.Source(Main).Receive(r.ctx, ReceiveAndDelete, 1, 0)))
		<-former.Done()
		r.refused(fault.Unavailable, former.Err())
		r.refused(fault.Unavailable, second(q.Send(r.ctx, text("b"))))
		r.restart()
		r.drain("q", "a")
	})
}

func TestFailedCommitStopsTheBroker(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{})
		for _, landed := range []string{"", "a"} {
			in := r.attach(r.source("q").Attach, PeekLock, 1)
			r.store.set(func() {
				r.store.intercept = func(commit func() error) error {
					if landed != "" {
						r.ok(commit())
					}
					return errors.New("the connection broke")
				}
			})
			r.refused(fault.Unavailable, second(r.entity("q").Send(r.ctx, text("a"))))
			<-r.b.Done()
			r.refused(fault.Unavailable, in.ended())
			r.equal("delivered", in.bodies(), "")
			r.store.set(func() { r.store.intercept = nil })
			r.restart()
			r.drain("q", landed)
		}
	})
}

func TestNothingIsServedWithoutTheLease(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		var lost atomic.Bool
		r.config.Leased = func() bool { return !lost.Load() }
		r.restart()
		q := r.create("q", Queue, Settings{})
		in := r.attach(q.Source(Main).Attach, PeekLock, 1)
		resume := r.store.stall()
		r.ok(q.SendAsync(nil, text("a")))
		r.sleep(0)
		lost.Store(true)
		resume()
		<-r.b.Done()
		r.equal("delivered", in.bodies(), "")
		lost.Store(false)
		r.restart()
		source := r.source("q")
		lost.Store(true)
		r.refused(fault.Unavailable, second(source.Peek(r.ctx, 0, 1)))
		lost.Store(false)
		r.restart()
	})
}

func TestCloseCommitsWhatWasAccepted(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q, answers := r.create("q", Queue, Settings{}), 0
		for range 3 {
			r.ok(q.SendAsync(func(err error) { answers += must(1, err) }, text("m")))
		}
		r.restart()
		r.equal("answers", answers, 3)
		r.drain("q", "m m m")
	})
}

func TestEraseLeavesOtherNamespaces(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{})
		r.sendText("q", "kept")
		other := *r
		other.config.Namespace, other.config.Names = r.config.Namespace[:20], nil
		other.b = must(Open(r.ctx, other.config))
		q := other.create("q", Queue, Settings{})
		other.sendText("q", "erased")
		r.ok(Erase(r.ctx, r.store, other.config.Namespace))
		keys, _ := other.stored("")
		r.equal("keys", keys, 0)
		again := must(Open(r.ctx, other.config))
		defer again.Close()
		r.refused(fault.Unavailable, second(q.Send(r.ctx, text("late"))))
		other.b.Close()
		r.restart()
		r.drain("q", "kept")
	})
}
