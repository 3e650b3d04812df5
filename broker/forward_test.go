package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

const transferDead = "/$Transfer/$DeadLetterQueue"

func TestForwardingChains(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("end", Queue, Settings{})
		r.create("t", Topic, Settings{})
		r.create(subs+"s", Subscription, Settings{ForwardTo: to("end")}, sql("r", "1=1", "SET via = 's'"))
		start := r.create("start", Queue, Settings{TTL: time.Hour})
		r.sendText("end", "own")
		r.sendText("start", "a b")
		r.sleep(time.Minute)
		forward := Forward{Path: names.MustParse("T"), Text: "sb://Host/T"}
		r.ok(start.Update(r.ctx, Settings{ForwardTo: forward}))
		r.send("start", text("c"), later(time.Minute, text("d")))
		r.sleep(time.Minute)
		a := r.drain("end", "own a b c d")[1]
		r.equal("restarted at the target", []any{a.Sequence, a.EnqueuedSequence, a.EnqueuedAt, a.TTL, property(a, "via")},
			[]any{int64(2), int64(1), time.Now().Add(-time.Minute).UTC(), time.Duration(0), "s"})
		r.equal("forwarded", must(start.Info()).Counters, Counters{Sent: 4, Forwarded: 4})
		r.restart()
		r.equal("reads back", r.entity("start").Settings().ForwardTo, forward)
		r.refused(fault.NotAllowed, second(r.source("start").Receive(r.ctx, PeekLock, 1, 0)))
		r.ok(r.entity("start").Update(r.ctx, Settings{}))
		r.sendText("start", "stays")
		r.drain("start", "stays")
	})
}

func TestDeadLettersAreForwarded(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("graveyard", Queue, Settings{})
		r.create("q", Queue, Settings{MaxDeliveries: 1, ForwardDeadLettersTo: to("graveyard")})
		r.sendText("q", "a")
		r.settle("q", r.lock("q", "a"), Abandon)
		r.restart()
		r.restart()
		got := r.drain("graveyard", "a")[0]
		r.equal("marks", []any{got.DeadLetterSource, property(got, message.DeadLetterReason), got.DeliveryCount}, []any{"q", "MaxDeliveryCountExceeded", 0})
	})
}

func TestWhatCannotBeForwardedIsKept(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		for reason, settings := range map[string]Settings{
			"MessagingEntityNotFound": {}, "MessagingEntityDisabled": {Status: SendDisabled}, "QuotaExceeded": {MaxBytes: 1 << 10},
			"MessageSizeExceeded": {MaxMessageBytes: 1 << 10}, "Session id is null.": {Sessions: true},
		} {
			target := r.create("target", Queue, settings)
			q := r.create("q", Queue, Settings{ForwardTo: to("target")})
			if settings == (Settings{}) {
				r.ok(target.Delete(r.ctx))
			}
			body := strings.Repeat("x", 2000)
			r.sendText("q", body)
			r.equal("reason", property(r.peek("q" + transferDead)[0], message.DeadLetterReason), reason)
			_ = target.Delete(r.ctx) // in one case it has gone already
			target = r.create("target", Queue, Settings{})
			must(q.Source(TransferDeadLetters).Resubmit(r.ctx, Selection{}))
			r.equal("properties after another try", len(r.drain("target", body)[0].Properties), 0)
			r.ok(q.Delete(r.ctx))
			r.ok(target.Delete(r.ctx))
		}
	})
}

func TestForwardingStopsAfterFourHops(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("0", Queue, Settings{})
		for i := 1; i <= 5; i++ {
			r.create(fmt.Sprint(i), Queue, Settings{ForwardTo: to(fmt.Sprint(i - 1))})
		}
		r.sendText("4", "near")
		r.sendText("5", "far")
		r.drain("0", "near")
		r.equal("reason", property(r.drain("1"+dead, "far")[0], message.DeadLetterReason), "MaxTransferHopCountExceeded")

		r.ok(r.entity("0").Update(r.ctx, Settings{ForwardTo: to("1"), ForwardDeadLettersTo: to("1")}))
		r.sendText("0", "loop")
		r.drain("0"+transferDead, "loop")
	})
}

func TestForwardingKeepsOrderWhenCongested(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.config.Limits.PendingBytes = 4 << 10
		r.restart()
		r.create("end", Queue, Settings{})
		r.create("q", Queue, Settings{ForwardTo: to("end")})
		var batch []*message.Message
		for i := range 300 {
			batch = append(batch, text(fmt.Sprint(i)))
		}
		r.send("q", batch...)
		r.sleep(0)
		for i, d := range must(r.source("end").Receive(r.ctx, ReceiveAndDelete, 1000, 0)) {
			r.equal("body", string(d.Body), fmt.Sprint(i))
		}
		r.equal("arrived", must(r.entity("end").Info()).Counters.Completed, uint64(300))
	})
}
