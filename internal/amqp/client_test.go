package amqp

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"
)

func wantCondition(t *testing.T, err error, condition string) {
	t.Helper()
	if e, ok := errors.AsType[*goamqp.Error](err); !ok || string(e.Condition) != condition {
		t.Fatalf("got %v, want %s", err, condition)
	}
}

func secondMode(credit int32) *goamqp.ReceiverOptions {
	return &goamqp.ReceiverOptions{Credit: credit, SettlementMode: goamqp.ReceiverSettleModeSecond.Ptr()}
}

// More messages than a link's credit and than go-amqp's session window.
func TestPipelinedMessagesArriveInOrder(t *testing.T) {
	t.Parallel()
	const count = 6000
	ctx, y := testContext(t), startToy(t)
	_, session := y.dial(t, goamqp.ConnOptions{})
	sender := must(session.NewSender(ctx, "q", nil))(t)
	var receipts []goamqp.SendReceipt
	for i := range count {
		receipts = append(receipts, must(sender.SendWithReceipt(ctx, goamqp.NewMessage([]byte(strconv.Itoa(i))), nil))(t))
	}
	for _, receipt := range receipts {
		if _, accepted := must(receipt.Wait(ctx))(t).(*goamqp.StateAccepted); !accepted {
			t.Fatal("a message was not accepted")
		}
	}
	receiver := must(session.NewReceiver(ctx, "q", secondMode(count)))(t)
	var settling sync.WaitGroup
	defer settling.Wait()
	for i := range count {
		m := must(receiver.Receive(ctx, nil))(t)
		if string(m.GetData()) != strconv.Itoa(i) {
			t.Fatalf("message %d is %s", i, m.GetData())
		}
		settling.Go(func() {
			if err := receiver.AcceptMessage(ctx, m); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestMessagesSpanFramesOfAnySize(t *testing.T) {
	t.Parallel()
	for frameSize, sizes := range map[uint32][]int{512: {0, 440, 450, 460, 470, 3 << 20}, 1 << 20: {MaxFrameSize, 5 << 20}} {
		ctx, y := testContext(t), startToy(t)
		_, session := y.dial(t, goamqp.ConnOptions{MaxFrameSize: frameSize})
		sender, receiver := must(session.NewSender(ctx, "q", nil))(t), must(session.NewReceiver(ctx, "q", nil))(t)
		for _, size := range sizes {
			body := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(body)
			check(t, sender.Send(ctx, goamqp.NewMessage(body), nil))
			m := must(receiver.Receive(ctx, nil))(t)
			if !bytes.Equal(m.GetData(), body) {
				t.Errorf("%d bytes were changed in frames of %d", size, frameSize)
			}
			check(t, receiver.AcceptMessage(ctx, m))
		}
	}
}

func TestOutcomesReachBothSides(t *testing.T) {
	t.Parallel()
	ctx, y := testContext(t), startToy(t)
	_, session := y.dial(t, goamqp.ConnOptions{})
	sender, receiver := must(session.NewSender(ctx, "q", nil))(t), must(session.NewReceiver(ctx, "q", secondMode(1)))(t)
	next := func() *goamqp.Message {
		check(t, sender.Send(ctx, goamqp.NewMessage(nil), nil))
		return must(receiver.Receive(ctx, nil))(t)
	}
	check(t, receiver.AcceptMessage(ctx, next()))
	check(t, receiver.ReleaseMessage(ctx, next()))
	check(t, receiver.ModifyMessage(ctx, next(), &goamqp.ModifyMessageOptions{UndeliverableHere: true}))
	err := receiver.RejectMessage(ctx, next(), &goamqp.Error{Condition: "x", Info: map[string]any{"why": "because"}})
	if e, _ := errors.AsType[*goamqp.Error](err); e == nil || e.Description != "because" {
		t.Errorf("the answer to a rejection is %v", err)
	}
	y.await(t, "the outcomes", func() bool { return slices.Equal(y.outcomes, []Outcome{Accepted, Released, Modified, Rejected}) })
	wantCondition(t, must(session.NewSender(ctx, "reject", nil))(t).Send(ctx, goamqp.NewMessage(nil), nil), NotAllowed)
}

func TestAFailedPresettledSendEndsTheLink(t *testing.T) {
	t.Parallel()
	ctx, y := testContext(t), startToy(t)
	_, session := y.dial(t, goamqp.ConnOptions{})
	sender := must(session.NewSender(ctx, "reject", &goamqp.SenderOptions{SettlementMode: goamqp.SenderSettleModeSettled.Ptr()}))(t)
	var err error
	for err == nil {
		err = sender.Send(ctx, goamqp.NewMessage(nil), nil)
	}
	wantCondition(t, err, NotAllowed)
}

func TestRefusedAndUnansweredLinksLeaveTheSessionWorking(t *testing.T) {
	t.Parallel()
	ctx, y := testContext(t), startToy(t)
	conn, session := y.dial(t, goamqp.ConnOptions{})
	_, err := session.NewSender(ctx, "missing", nil)
	wantCondition(t, err, NotFound)
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	if _, err := session.NewReceiver(brief, "never", nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
	check(t, must(session.NewSender(ctx, "q", nil))(t).Send(ctx, goamqp.NewMessage(nil), nil))
	check(t, conn.Close())
	y.await(t, "every clean-up", func() bool { return y.detached == 3 })
}

func TestDetachAndEndAreAnsweredAfterTheCleanUps(t *testing.T) {
	t.Parallel()
	ctx, y := testContext(t), startToy(t)
	_, session := y.dial(t, goamqp.ConnOptions{})
	sender, receiver := must(session.NewSender(ctx, "q", nil))(t), must(session.NewReceiver(ctx, "q", nil))(t)
	must(session.NewSender(ctx, "q", nil))(t)
	for i, closeOne := range []func(context.Context) error{sender.Close, receiver.Close, session.Close} {
		check(t, closeOne(ctx))
		y.mu.Lock()
		if y.detached != i+1 {
			t.Errorf("%d clean-ups ran, want %d", y.detached, i+1)
		}
		y.mu.Unlock()
	}
}

func TestDrainSendsWhatIsThereAndReturnsTheRest(t *testing.T) {
	t.Parallel()
	ctx, y := testContext(t), startToy(t)
	_, session := y.dial(t, goamqp.ConnOptions{})
	sender, receiver := must(session.NewSender(ctx, "q", nil))(t), must(session.NewReceiver(ctx, "q", secondMode(-1)))(t)
	check(t, sender.Send(ctx, goamqp.NewMessage(make([]byte, 1<<20)), nil))
	check(t, receiver.IssueCredit(5))
	y.await(t, "the credit, which go-amqp forgets if it drains first", func() bool { return len(y.queue) == 0 })
	check(t, receiver.DrainCredit(ctx, nil))
	if receiver.Prefetched() == nil {
		t.Fatal("the drain ended before the message came")
	}
	check(t, sender.Send(ctx, goamqp.NewMessage(nil), nil))
	y.await(t, "the message to stay queued", func() bool { return len(y.queue) == 1 })
}

func TestWrongPasswordIsRefused(t *testing.T) {
	t.Parallel()
	options := &goamqp.ConnOptions{SASLType: goamqp.SASLTypePlain("user", "guess")}
	if _, err := goamqp.Dial(testContext(t), "amqp://"+startToy(t).address, options); err == nil {
		t.Fatal("connected")
	}
}

func TestShutdownSettlesWhatItHasTaken(t *testing.T) {
	t.Parallel()
	y := startToy(t)
	peer := y.dialRaw(t, true)
	peer.attach(0, "hold", false)
	peer.transfer(0, 0, false, dataSection(1))
	y.await(t, "the message", func() bool { return len(y.held) == 1 })
	y.stop()
	y.release()
	peer.expect(typeDisposition)
	peer.expectClose(ConnectionForced)
}

func TestShutdownWaitsForWhatItHasSent(t *testing.T) {
	t.Parallel()
	ctx, y := testContext(t), startToy(t, func(y *toy) { y.DrainTimeout = time.Hour })
	conn, session := y.dial(t, goamqp.ConnOptions{})
	sender, receiver := must(session.NewSender(ctx, "q", nil))(t), must(session.NewReceiver(ctx, "q", secondMode(5)))(t)
	check(t, sender.Send(ctx, goamqp.NewMessage(nil), nil))
	m := must(receiver.Receive(ctx, nil))(t)
	y.stop()
	y.await(t, "the drain", func() bool {
		credit, _ := y.feeds[0].link.Credit()
		return credit == 0
	})
	check(t, sender.Send(ctx, goamqp.NewMessage(nil), nil))
	_ = receiver.AcceptMessage(ctx, m) // go-amqp may see the close before the answer that precedes it
	<-conn.Done()
	y.await(t, "one completion and one message left", func() bool { return len(y.outcomes) == 1 && len(y.queue) == 1 })
}

func TestHandOver(t *testing.T) {
	t.Parallel()
	for name, sasl := range map[string]goamqp.SASLType{"in SASL": nil, "at a later link": goamqp.SASLTypeAnonymous()} {
		t.Run(name, func(t *testing.T) {
			ctx, owner := testContext(t), startToy(t)
			front := startToy(t, func(y *toy) { y.successor = owner })
			conn, session := front.dial(t, goamqp.ConnOptions{SASLType: sasl})
			_, err := session.NewSender(ctx, "missing", nil)
			wantCondition(t, err, NotFound)
			early := must(session.NewSender(ctx, "q", nil))(t)
			must(session.NewSender(ctx, "login", nil))(t)
			check(t, early.Send(ctx, goamqp.NewMessage(make([]byte, 1<<20)), nil))
			owner.await(t, "the message to reach the owner", func() bool { return len(owner.queue) == 1 })
			if m := must(must(session.NewReceiver(ctx, "q", nil))(t).Receive(ctx, nil))(t); len(m.GetData()) != 1<<20 {
				t.Errorf("received %d bytes", len(m.GetData()))
			}
			owner.stop()
			<-conn.Done()
			wantCondition(t, conn.Err(), ConnectionForced)
		})
	}
}
