package broker

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/names"
)

// TestEachMessageArrivesOnceAmidChurn runs on the real clock, with groups large
// enough for callbacks to overlap commits, while receivers, subscriptions and
// rules come and go.
func TestEachMessageArrivesOnceAmidChurn(t *testing.T) {
	t.Parallel()
	const senders, each = 4, 3000
	for name, s := range engines {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			b := must(Open(ctx, Config{Store: s, Namespace: "churn", Limits: Limits{CacheBytes: 32 << 10}, Logger: slog.New(slog.DiscardHandler)}))
			defer func() {
				b.Close()
				must(0, Erase(context.Background(), s, "churn"))
			}()
			r := &rig{T: t, ctx: t.Context(), b: b}
			end, topic := r.create("end", Queue, Settings{}).Source(Main), r.create("t", Topic, Settings{})
			r.create(subs+"onward", Subscription, Settings{ForwardTo: to("end")})

			var (
				workers sync.WaitGroup
				seen    [senders * each]atomic.Int32
				total   atomic.Int32
			)
			note := func(d *Delivery) {
				if seen[d.CorrelationID.Int()].Add(1); total.Add(1) == senders*each {
					cancel()
				}
			}
			repeat := func(step func(n int)) {
				workers.Go(func() {
					for n := 0; ctx.Err() == nil; n++ {
						step(n)
					}
				})
			}
			for sender := range senders {
				workers.Go(func() {
					for n := range each {
						must(0, topic.SendAsync(func(err error) { must(0, err) }, &message.Message{CorrelationID: message.Int(int64(sender*each + n))}))
					}
				})
			}
			repeat(func(n int) {
				soon, cancel := context.WithTimeout(ctx, time.Duration(n%20)*100*time.Microsecond)
				defer cancel()
				got, _ := end.Receive(soon, ReceiveAndDelete, 50, time.Second) // it fails when soon ends
				for i := range got {
					note(&got[i])
				}
			})
			repeat(func(int) {
				receiver := must(end.Attach(PeekLock, Handler{Deliver: func(deliveries []Delivery) bool {
					for i := range deliveries {
						must(0, end.SettleAsync(func(err error) { must(0, err) }, Settlement{Token: deliveries[i].Token}))
						note(&deliveries[i])
					}
					return true
				}}))
				defer receiver.Close()
				receiver.AddCredit(500)
				must(end.Peek(r.ctx, 0, 10))
			})
			repeat(func(n int) {
				passing := must(b.Create(r.ctx, names.MustParse(fmt.Sprint(subs, n)), Subscription, Settings{}))
				must(0, passing.AddRule(r.ctx, sql("r", "1=1", "SET x = 1")))
				must(0, passing.Delete(r.ctx))
			})
			workers.Wait()
			must(end.Peek(r.ctx, 0, 1)) // and so wait for the last callbacks
			for n := range seen {
				if times := seen[n].Load(); times != 1 {
					t.Fatalf("message %d arrived %d times", n, times)
				}
			}
			if slices.ContainsFunc(must(b.Entities()), func(info Info) bool { return info.Counts.Total() > 0 }) || b.Usage().StorageBytes != 0 {
				t.Errorf("left over: %+v", must(b.Entities()))
			}
		})
	}
}
