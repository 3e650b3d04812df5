package broker

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

func TestReceiversCompeteWithinTheirCredit(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{}).Source(Main)
		one, two := r.attach(q.Attach, PeekLock, 2), r.attach(q.Attach, ReceiveAndDelete, 3)
		r.send("q", text("a"), text("b"), text("c"), text("d"), text("e"), text("f"))
		r.equal("shares", []string{one.bodies(), two.bodies()}, []string{"a c", "b d e"})
		one.AddCredit(5)
		r.equal("with more credit", one.bodies(), "a c f")
		r.equal("credit taken back", one.AddCredit(-10), -4)
		r.sendText("q", "g")
		r.equal("without credit", one.bodies(), "a c f")
		one.Close()
		r.settle("q", one.got[0], Complete)
		r.equal("receivers", r.counts("q").Receivers, 1)
	})
}

func TestDrainComesAfterTheLastDelivery(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{}).Source(Main)
		r.send("q", slices.Repeat([]*message.Message{text("m")}, 3*handoutMessages)...)
		in := r.attach(q.Attach, PeekLock, 0)
		var report []int
		in.AddCredit(3*handoutMessages + 7)
		in.Drain(func(unused int) { report = append(report, len(in.got), unused) })
		synctest.Wait()
		r.sendText("q", "late")
		synctest.Wait()
		r.equal("drained", append(report, len(in.got)), []int{3 * handoutMessages, 7, 3 * handoutMessages})
	})
}

func TestUndeliveredMessagesGoBack(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{}).Source(Main)
		for _, mode := range []Mode{PeekLock, ReceiveAndDelete} {
			in := r.attach(q.Attach, mode, 2)
			in.refuse = true
			r.send("q", text("a"), text("b"), text("c"))
			r.equal("count", r.drain("q", "a b c")[0].DeliveryCount, 0)
		}
	})
}

func TestPipelinedSendsShareCommitsAndKeepTheirOrder(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{})
		in := r.attach(q.Source(Main).Attach, PeekLock, 1000)
		resume, before := r.store.stall(), int(r.store.commits.Load())
		var acknowledged, want []int
		m := &message.Message{}
		for i := range 1000 {
			m.Body, want = fmt.Append(m.Body[:0], i), append(want, i)
			r.ok(q.SendAsync(func(err error) { acknowledged = append(acknowledged, must(i, err)) }, m))
		}
		synctest.Wait()
		r.equal("told before the commit", len(acknowledged)+len(in.got), 0)
		resume()
		r.equal("delivered", "["+in.bodies()+"]", fmt.Sprint(want))
		r.equal("acknowledged", acknowledged, want)
		if commits := int(r.store.commits.Load()) - before; commits > 2 {
			r.Errorf("%d commits", commits)
		}
		r.equal("reads of the store", int(r.store.reads.Load()), 0)
	})
}

func TestReceiversAreToldWhyTheyEnd(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{})
		ends := func(code fault.Code, cause func()) {
			r.Helper()
			in := r.attach(r.source("q").Attach, PeekLock, 1)
			cause()
			synctest.Wait()
			r.refused(code, in.ended())
		}
		ends(fault.Disabled, func() { r.ok(q.Update(r.ctx, Settings{Status: ReceiveDisabled})) })
		r.refused(fault.Disabled, second(q.Source(Main).Receive(r.ctx, PeekLock, 1, 0)))
		r.sendText("q", "a")
		r.ok(q.Update(r.ctx, Settings{Status: SendDisabled}))
		r.refused(fault.Disabled, q.CheckSend())
		ends(fault.Unavailable, r.restart)
		ends(fault.NotFound, func() { r.ok(r.entity("q").Delete(r.ctx)) })
	})
}

func TestPlainPathHardlyAllocates(t *testing.T) {
	runRig(t, engines["pebble"], func(r *rig) {
		q := r.create("q", Queue, Settings{})
		r.store.set(func() { r.store.intercept = func(func() error) error { return nil } })
		source, done, completed := q.Source(Main), func(error) {}, 0
		receiver := must(source.Attach(PeekLock, Handler{Deliver: func(deliveries []Delivery) bool {
			for i := range deliveries {
				r.ok(source.SettleAsync(done, Settlement{Token: deliveries[i].Token}))
			}
			completed += len(deliveries)
			return true
		}}))
		batch := slices.Repeat([]*message.Message{text("body", "name", "value")}, 1000)
		allocations := testing.AllocsPerRun(5, func() {
			receiver.AddCredit(len(batch))
			r.ok(q.SendAsync(done, batch...))
			synctest.Wait()
		})
		if completed != 6*len(batch) || allocations > 500 {
			r.Errorf("%d completed, with %v allocations for a thousand", completed, allocations)
		}
		r.store.set(func() { r.store.intercept = nil })
	})
}

func TestOnlyWhatWasNotPassedOnGoesBack(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{}).Source(Main)
		r.sendText("q", "a b c")
		receiver := must(q.Attach(ReceiveAndDelete, Handler{Deliver: func(deliveries []Delivery) bool {
			deliveries[0].Spent = true
			return false
		}}))
		defer receiver.Close()
		receiver.AddCredit(3)
		r.drain("q", "b c")
	})
}
