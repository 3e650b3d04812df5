package broker

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store/pebblestore"
)

func TestWhatWouldFillTheDiskIsRefusedOrWaits(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk, quiet := pebblestore.NewMemory(), slog.New(slog.DiscardHandler)
		s := must(pebblestore.Open(t.Context(), "store", pebblestore.Options{Memory: disk, MinFreeBytes: 1 << 20, Logger: quiet}))
		defer s.Close()
		r := &rig{T: t, ctx: t.Context(), b: must(Open(t.Context(), Config{Store: s, Namespace: "full", Logger: quiet}))}
		defer r.b.Close()
		leave := func(mib uint64) {
			disk.SetFreeBytes(mib << 20)
			r.sleep(2 * time.Second)
		}
		settings, large := Settings{MaxMessageBytes: 4 << 20}, &message.Message{Body: make([]byte, 3<<20)}
		q, target := r.create("q", Queue, settings), r.create("target", Queue, settings)
		r.send("q", large)

		leave(30)
		r.refused(fault.Quota, second(q.Send(r.ctx, large)))
		r.sendText("target", "small")
		r.drain("target", "small")
		settings.ForwardTo = to("target")
		r.ok(q.Update(r.ctx, settings))
		r.equal("waiting to be forwarded", r.counts("q").Transfer, 1)
		leave(1000)
		r.equal("forwarded", r.counts("target").Active, 1)

		// A message that comes back to its queue cannot be refused.
		leave(30)
		var refuser *Receiver
		refuser = must(target.Source(Main).Attach(ReceiveAndDelete, Handler{Deliver: func([]Delivery) bool {
			refuser.Close()
			return false
		}}))
		refuser.AddCredit(1)
		r.sleep(5 * time.Second)
		leave(1000)
		r.equal("its size", len(r.peek("target")[0].Body), len(large.Body))
	})
}
