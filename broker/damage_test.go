package broker

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// overwrite changes the store behind the broker's back. A nil value deletes.
func (r *rig) overwrite(key, value []byte) {
	var batch store.Batch
	if batch.Delete(key); value != nil {
		batch.Put(key, value)
	}
	r.ok(r.store.Commit(r.ctx, &batch))
}

// damageLastPack changes the newest pack, and returns the log of a new broker.
func (r *rig) damageLastPack(change func([]byte) []byte) *bytes.Buffer {
	r.b.Close()
	key, log := r.b.keys.numbered(nil, areaPacks, r.b.lastPack), &bytes.Buffer{}
	r.overwrite(key, change(must(r.store.Get(r.ctx, key))))
	r.config.Logger = slog.New(slog.NewTextHandler(log, nil))
	r.restart()
	return log
}

func missing([]byte) []byte { return nil }

func (r *rig) notices(deliveries []Delivery, sequences ...int64) {
	r.Helper()
	var got []int64
	for _, d := range deliveries {
		r.equal("notice", fmt.Sprint(property(d, message.DeadLetterReason), d.BodyKind, len(d.Body)), "MessageDamaged1 0")
		got = append(got, d.Sequence)
	}
	r.equal("notices", got, sequences)
}

func TestDamagedMessagesBecomeDeadLetters(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		for name, c := range map[string]struct {
			change func([]byte) []byte
			left   string
			lost   []int64
		}{
			"missing":    {missing, "c", []int64{1, 2}},
			"unreadable": {func([]byte) []byte { return []byte(unreadable) }, "c", []int64{1, 2}},
			"cut":        {func(p []byte) []byte { return p[:len(p)-1] }, "a c", []int64{2}},
			"length":     {func(p []byte) []byte { p[0] = 0xff; return p }, "c", []int64{1, 2}},
			"content":    {func(p []byte) []byte { p[frameHeader+3] = 0x7f; return p }, "b c", []int64{1}},
		} {
			for _, mode := range []Mode{PeekLock, ReceiveAndDelete} {
				q := fmt.Sprint(name, mode)
				r.create(q, Queue, Settings{})
				r.send(q, text("a"), text("b"))
				log := r.damageLastPack(c.change)
				r.sendText(q, "c")
				for word := range strings.FieldsSeq(c.left) {
					r.equal(q, bodies(must(r.source(q).Receive(r.ctx, mode, 1, 0))), word)
				}
				for _, sequence := range c.lost {
					r.equal("lines in the log", strings.Count(log.String(), fmt.Sprintf("entity=%s sequence=%d ", q, sequence)), 1)
				}
				r.restart()
				r.equal("resubmitted", must(r.source(q+dead).Resubmit(r.ctx, Selection{})), 0)
				r.notices(must(r.source(q+dead).Receive(r.ctx, mode, 10, 0)), c.lost...)
			}
		}
	})
}

func TestDamageUsesNoCreditAndIsNotForwarded(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("target", Queue, Settings{})
		r.create("q", Queue, Settings{ForwardDeadLettersTo: to("target")})
		r.sendText("q", "a")
		r.damageLastPack(missing)
		r.notices(r.peek("q"), 1)
		r.sendText("q", "b c")
		in := r.attach(r.source("q").Attach, ReceiveAndDelete, 1)
		r.equal("delivered", in.bodies(), "b")
		r.equal("forwarded", r.counts("target").Total(), 0)
		r.notices(r.peek("q"+TransferDeadLetters.Suffix()), 1)
	})
}

func TestDamagedStateAndDeferredMessageAreErrors(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("s", Queue, Settings{Sessions: true})
		r.ok(must(r.source("s").AcceptSession("x")).SetState(r.ctx, []byte("state")))
		r.damageLastPack(missing)
		held := must(r.source("s").AcceptSession("x"))
		r.refused(fault.Internal, second(held.State(r.ctx)))
		r.ok(held.SetState(r.ctx, []byte("again")))
		r.equal("state", string(must(held.State(r.ctx))), "again")

		r.create("q", Queue, Settings{})
		r.sendText("q", "a")
		r.settle("q", r.lock("q", "a"), Defer)
		r.damageLastPack(missing)
		r.refused(fault.MessageNotFound, second(r.source("q").ReceiveDeferred(r.ctx, ReceiveAndDelete, 1)))
		r.notices(r.drain("q"+dead, ""), 1)
	})
}

func TestALargeMessageIsKeptInPieces(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{MaxMessageBytes: 3 * pieceBytes})
		var body []byte
		for i := 0; len(body) <= 2*pieceBytes; i++ {
			body = fmt.Append(body, i)
		}
		r.send("q", &message.Message{Body: body}, &message.Message{Body: body})
		keys, _ := r.stored("p")
		r.equal("pieces", keys, 6)
		r.overwrite(r.b.keys.piece(nil, 1, 1), nil)
		r.restart()
		got := must(r.source("q").Receive(r.ctx, ReceiveAndDelete, 1, 0))
		r.equal("the second, intact", got[0].Sequence == 2 && bytes.Equal(got[0].Body, body), true)
		r.notices(r.peek("q"+dead), 1)
	})
}

func TestPiecesWrittenAheadOfACrashAreDeleted(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		q := r.create("q", Queue, Settings{MaxMessageBytes: 4 * pieceBytes})
		r.sendText("q", "a")
		r.store.set(func() {
			r.store.intercept = func(commit func() error) error {
				r.store.set(func() { r.store.intercept = nil })
				return errors.Join(commit(), errors.New("the power failed"))
			}
		})
		r.refused(fault.Unavailable, second(q.Send(r.ctx, &message.Message{Body: make([]byte, 4*pieceBytes)})))
		keys, _ := r.stored("p")
		r.equal("keys after the crash", keys, 1+piecesPerCommit)
		r.restart()
		keys, _ = r.stored("p")
		r.equal("keys after the restart", keys, 1)
		r.drain("q", "a")
	})
}
