package broker

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

const dead = "/$DeadLetterQueue"

func TestMessagesComeBackWholeAndInOrder(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{})
		full := &message.Message{
			ID: message.UUID([16]byte{1}), Subject: message.String(""), Body: []byte{0, 0x53, 0x77, 0x40}, BodyKind: message.BodyValue,
			Properties: message.Properties{{Name: "n", Value: message.Unsigned(message.KindUint32, 5)}}, Footer: []byte("f"),
		}
		sent := time.Now().UTC()
		r.equal("numbers", r.send("q", full, text(""), text("c")), []int64{1, 2, 3})
		r.restart()
		got := must(r.source("Q").Receive(r.ctx, ReceiveAndDelete, 10, 0))
		full.Stamp = message.Stamp{Sequence: 1, EnqueuedSequence: 1, EnqueuedAt: sent}
		r.equal("first", got[0], Delivery{Message: *full})
		r.equal("others", bodies(got[1:]), " c")
		if a, b := got[1].ID.Text(), got[2].ID.Text(); len(a) != 32 || a == b {
			r.Errorf("assigned ids %q and %q", a, b)
		}
		r.restart()
		r.equal("the number after an empty queue's restart", r.send("q", text("d")), []int64{4})
	})
}

func TestLocksRunOutUnlessRenewed(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{Lock: 10 * time.Second})
		r.sendText("q", "a b")
		a, q := r.lock("q", "a"), r.source("q")
		r.equal("lock's end", a.LockedUntil, time.Now().Add(10*time.Second).UTC())
		r.equal("token's text", must(ParseToken(a.Token.String())), a.Token)
		if at := must(q.Renew(a.Token))[0]; !at.After(a.LockedUntil) {
			r.Errorf("renewed at once until %v", at)
		}
		r.sleep(9 * time.Second)
		r.equal("renewed end", must(q.Renew(a.Token)), []time.Time{time.Now().Add(10 * time.Second).UTC()})
		r.sleep(9 * time.Second)
		r.drain("q", "b")
		r.sleep(time.Second)
		r.refused(fault.LockLost, second(q.Renew(a.Token)))
		again := r.lock("q", "a")
		r.equal("count", again.DeliveryCount, 1)
		r.refused(fault.LockLost, q.Settle(r.ctx, Settlement{Token: a.Token}))
		r.refused(fault.LockLost, q.Settle(r.ctx, Settlement{Token: again.Token}, Settlement{}))
		r.refused(fault.LockLost, r.source("q"+dead).Settle(r.ctx, Settlement{Token: again.Token}))
		r.restart()
		r.refused(fault.LockLost, r.source("q").Settle(r.ctx, Settlement{Token: again.Token}))
		again = must(r.source("q").ReceiveLocked(r.ctx, time.Minute, 1, 0))[0]
		r.equal("count after a restart", again.DeliveryCount, 1)
		r.sleep(59 * time.Second)
		r.settle("q", again, Complete)
		r.refused(fault.Invalid, second(r.source("q").ReceiveLocked(r.ctx, time.Hour, 1, 0)))
	})
}

func TestPoisonIsDeadLetteredAndResubmitted(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{MaxDeliveries: 2})
		r.sendText("q", "poison fine")
		r.settle("q", r.lock("q", "poison"), Release)
		r.settle("q", r.lock("q", "poison"), Abandon)
		r.lock("q", "poison")
		r.sleep(time.Minute)
		r.restart()
		letter := r.lock("q"+dead, "poison")
		r.equal("reason", property(letter, message.DeadLetterReason), "MaxDeliveryCountExceeded")
		r.refused(fault.NotAllowed, r.source("q"+dead).Settle(r.ctx, Settlement{Token: letter.Token, Outcome: DeadLetter}))
		r.equal("locked letters resubmitted", must(r.source("q"+dead).Resubmit(r.ctx, Selection{})), 0)
		r.settle("q"+dead, letter, Abandon)
		r.equal("count in the dead-letter queue", r.peek("q" + dead)[0].DeliveryCount, 2)
		r.equal("resubmitted", must(r.source("q"+dead).Resubmit(r.ctx, Selection{})), 1)
		got := r.drain("q", "fine poison")[1]
		r.equal("fresh start", []int{int(got.Sequence), got.DeliveryCount, len(got.Properties)}, []int{3, 0, 0})
		r.refused(fault.NotAllowed, second(r.source("q").Resubmit(r.ctx, Selection{})))
	})
}

func TestSettlementsChangeProperties(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{})
		r.send("q", text("a", "kept", "0", "step", "0"))
		settle := func(s Settlement, properties ...string) {
			s.Token, s.Properties = r.lock("q", "a").Token, text("", properties...).Properties
			r.ok(r.source("q").Settle(r.ctx, s))
			r.restart()
		}
		settle(Settlement{Outcome: Abandon}, "step", "1", "first", "1")
		settle(Settlement{Outcome: DeadLetter, Reason: "why", Description: "how"}, "step", "2")
		r.equal("dead letter", r.peek("q" + dead)[0].Properties,
			text("", "kept", "0", "step", "2", "first", "1", message.DeadLetterReason, "why", message.DeadLetterDescription, "how").Properties)
		must(r.source("q"+dead).Resubmit(r.ctx, Selection{}))
		settle(Settlement{Outcome: DeadLetter})
		r.equal("without the old reason", r.peek("q" + dead)[0].Properties, text("", "kept", "0", "step", "2", "first", "1").Properties)

		huge := Settlement{Token: r.lock("q"+dead, "a").Token, Outcome: Abandon, Properties: text("", "x", strings.Repeat("x", MaxHeaderBytes)).Properties}
		r.refused(fault.TooLarge, r.source("q"+dead).Settle(r.ctx, huge))
	})
}

func TestAbandonWithADelay(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{})
		r.sendText("q", "a b")
		r.ok(r.source("q").Settle(r.ctx, Settlement{Token: r.lock("q", "a").Token, Outcome: Abandon, Delay: time.Hour}))
		r.restart()
		r.drain("q", "b")
		start := time.Now()
		got := must(r.source("q").Receive(r.ctx, PeekLock, 1, 2*time.Hour))
		r.equal("after the delay", []any{bodies(got), got[0].DeliveryCount, time.Since(start)}, []any{"a", 1, time.Hour})
	})
}

func TestDeferredMessagesWaitForTheirNumber(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{TTL: time.Hour, DeadLetterExpired: true})
		r.sendText("q", "a b c")
		r.settle("q", r.lock("q", "a"), Defer)
		r.settle("q", r.lock("q", "b"), Defer)
		r.restart()
		q := r.source("q")
		r.refused(fault.MessageNotFound, second(q.ReceiveDeferred(r.ctx, PeekLock, 1, 3)))
		r.drain("q", "c")
		a := must(q.ReceiveDeferred(r.ctx, PeekLock, 1, 1))
		r.equal("deferred", []any{bodies(a), a[0].State}, []any{"a", message.Deferred})
		r.refused(fault.MessageNotFound, second(q.ReceiveDeferred(r.ctx, PeekLock, 1)))
		r.settle("q", a[0], Abandon)
		r.drain("q", "")
		r.equal("abandoned", must(q.ReceiveDeferred(r.ctx, ReceiveAndDelete, 1))[0].DeliveryCount, 1)
		r.sleep(2 * time.Hour)
		r.equal("deferred past its life", r.counts("q").Deferred, 1)
		r.refused(fault.MessageNotFound, second(q.ReceiveDeferred(r.ctx, PeekLock, 2)))
		r.drain("q"+dead, "b")
	})
}

func TestTimeToLive(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("drop", Queue, Settings{TTL: 30 * time.Second})
		r.create("keep", Queue, Settings{DeadLetterExpired: true})
		ttl := func(body string, d time.Duration) *message.Message {
			return &message.Message{Body: []byte(body), TTL: d}
		}
		r.send("drop", ttl("locked", time.Hour), ttl("short", time.Second), text("plain"))
		r.send("keep", ttl("a", time.Second), text("forever"))
		locked := r.lock("drop", "locked")
		r.equal("the least TTL", []any{locked.TTL, locked.ExpiresAt}, []any{30 * time.Second, time.Now().Add(30 * time.Second).UTC()})
		r.sleep(time.Second)
		r.equal("left", bodies(r.peek("drop")), "locked plain")
		r.sleep(40 * time.Second)
		r.settle("drop", locked, Complete)
		r.equal("all gone", r.counts("drop").Total(), 0)
		r.sleep(24 * time.Hour)
		r.equal("reason", property(r.drain("keep"+dead, "a")[0], message.DeadLetterReason), "TTLExpiredException")
		r.drain("keep", "forever")
	})
}

func TestMassExpiryDoesNotHideTheRest(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{})
		batch := make([]*message.Message, 5*slice)
		for i := range batch {
			batch[i] = &message.Message{TTL: time.Minute}
		}
		r.send("q", append(batch, text("alive"))...)
		r.b.Close()
		r.sleep(time.Hour)
		r.b = must(Open(r.ctx, r.config))
		r.lock("q", "alive")
	})
}

func TestScheduledMessagesJoinAtTheTail(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{TTL: time.Minute})
		numbers := r.send("q", later(time.Hour, text("a")), later(time.Hour, text("b")), later(time.Hour, text("x")), later(-time.Hour, text("past")))
		r.refused(fault.MessageNotFound, q.CancelScheduled(r.ctx, numbers[2], numbers[3]))
		r.ok(q.CancelScheduled(r.ctx, numbers[2], numbers[2]))
		r.restart()
		r.equal("state", r.peek("q")[0].State, message.Scheduled)
		r.equal("scheduled", r.counts("q").Scheduled, 2)
		r.drain("q", "past")
		r.sleep(time.Hour - time.Second)
		r.sendText("q", "first")
		r.sleep(30 * time.Second)
		r.refused(fault.MessageNotFound, r.entity("q").CancelScheduled(r.ctx, numbers[0]))
		got := r.drain("q", "first a b")
		r.equal("new numbers", []int64{got[0].Sequence, got[1].Sequence, got[2].Sequence}, []int64{5, 6, 7})
		r.equal("life from activation", got[1].ExpiresAt, got[1].ScheduledAt.Add(time.Minute))
	})
}

func TestDuplicatesAreDroppedWithinTheWindow(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{DetectDuplicates: true, DuplicateWindow: time.Minute})
		r.equal("numbers", r.send("q", withID("1", "a"), withID("1", "again"), text("b"), text("c"), later(time.Hour, withID("2", "d"))), []int64{1, 0, 2, 3, 4})
		r.drain("q", "a b c")
		r.restart()
		r.sleep(59 * time.Second)
		r.send("q", withID("1", "again"), withID("2", "again"))
		r.drain("q", "")
		r.sleep(time.Second)
		r.send("q", withID("1", "new"))
		r.sleep(30 * time.Second)
		r.send("q", withID("1", "again"))
		r.drain("q", "new")
		r.sleep(time.Hour)
		r.drain("q", "d")
		r.equal("bytes once all is forgotten", r.b.Usage().StorageBytes, int64(0))

		r.create("p", Queue, Settings{DetectDuplicates: true, Partitioned: true})
		r.send("p", withID("1", "a"), with(withID("1", "b"), func(m *message.Message) { m.PartitionKey = message.String("k") }))
		r.drain("p", "a b")
	})
}

func TestSizeLimits(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{MaxBytes: 300 << 10})
		sized := func(n int) *message.Message { return &message.Message{Body: make([]byte, n)} }
		r.refused(fault.TooLarge, second(q.Send(r.ctx, text("a"), sized(256<<10+1))))
		r.refused(fault.TooLarge, second(q.Send(r.ctx, text("", "p", strings.Repeat("x", MaxHeaderBytes)))))
		r.refused(fault.Invalid, second(q.Send(r.ctx, withID(strings.Repeat("é", MaxIDLength+1), ""))))
		r.equal("no number was used up", r.send("q", sized(256<<10), withID(strings.Repeat("é", MaxIDLength), "")), []int64{1, 2})
		r.refused(fault.Quota, second(q.Send(r.ctx, text("a"), sized(50<<10))))
		r.settle("q", must(r.source("q").Receive(r.ctx, PeekLock, 1, 0))[0], DeadLetter)
		r.refused(fault.Quota, second(q.Send(r.ctx, sized(50<<10))))
		r.equal("purged", must(r.source("q"+dead).Purge(r.ctx, Selection{})), 1)
		r.send("q", sized(50<<10))
	})
}

func TestLargestMessage(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{MaxMessageBytes: MaxMessageBytes})
		body := bytes.Repeat([]byte("0123456789abcdef"), MaxMessageBytes/16)
		r.send("q", text("before"), &message.Message{Body: body}, text("after"))
		r.lock("q", "before")
		got := must(r.source("q").Receive(r.ctx, ReceiveAndDelete, 10, 0))
		r.equal("alone and intact", len(got) == 1 && bytes.Equal(got[0].Body, body), true)
		r.lock("q", "after")
	})
}

func TestPeekAndPurgeSelect(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{})
		batch := make([]*message.Message, 3*slice)
		for i := range batch {
			batch[i] = text("old")
		}
		r.send("q", batch...)
		r.sleep(time.Second)
		r.send("q", text("new"), later(time.Hour, text("scheduled")))
		q, locked := r.source("q"), r.lock("q", "old")
		r.equal("a full peek", len(must(q.Peek(r.ctx, 0, 1000))), MaxRead)
		r.equal("the last", bodies(must(q.Peek(r.ctx, 3*slice, 10))), "old new scheduled")
		r.equal("some", must(q.Purge(r.ctx, Selection{Limit: slice + 1, ReadyOnly: true})), slice+1)
		r.equal("the old", must(q.Purge(r.ctx, Selection{Before: time.Now(), ReadyOnly: true})), 2*slice-2)
		r.equal("left", bodies(r.peek("q")), "old new scheduled")
		r.equal("all", must(q.Purge(r.ctx, Selection{})), 3)
		r.refused(fault.LockLost, q.Settle(r.ctx, Settlement{Token: locked.Token}))
	})
}

func TestReceiveWaits(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{})
		start := time.Now()
		r.equal("nothing", len(must(q.Source(Main).Receive(r.ctx, PeekLock, 1, time.Minute))), 0)
		time.AfterFunc(time.Second, func() { must(q.Send(r.ctx, text("a"), text("b"))) })
		r.equal("what came", bodies(must(q.Source(Main).Receive(r.ctx, ReceiveAndDelete, 5, time.Minute))), "a b")
		r.equal("waited", time.Since(start), 61*time.Second)
		r.refused(fault.Invalid, second(q.Source(Main).Receive(r.ctx, PeekLock, 0, 0)))

		// A caller who leaves while its message is being deleted loses nothing.
		r.send("q", text("c", "k", "v"))
		resume := r.store.stall()
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		r.refused(fault.Timeout, second(q.Source(Main).Receive(ctx, ReceiveAndDelete, 1, time.Minute)))
		resume()
		r.restart()
		r.equal("kept", property(r.drain("q", "c")[0], "k"), "v")
	})
}

func TestALargeMessageIsStoredInItsRoom(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{MaxMessageBytes: 2 * pieceBytes, Sessions: true})
		for lead, inPlace := range map[int]bool{100: true, 10: false} {
			room := append(bytes.Repeat([]byte("s"), lead), bytes.Repeat([]byte("b"), pieceBytes)...)
			r.send("q", &message.Message{SessionID: message.Borrow(message.KindString, room[lead-10:lead]), Body: room[lead:], Room: room[:len(room):len(room)]})
			session := must(r.source("q").AcceptSession("ssssssssss"))
			got := must(session.Receive(r.ctx, ReceiveAndDelete, 1, 0))[0]
			session.Close()
			r.equal("its session, its body and whether that is in place",
				[]any{got.SessionID.Text(), bytes.Count(got.Body, []byte("b")), &got.Body[0] == &room[lead]}, []any{"ssssssssss", pieceBytes, inPlace})
		}
	})
}
