package azure_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"example.com/halfway/internal/testbed"
)

func TestAReceiverThatDiesLosesItsLocksInTime(t *testing.T) {
	r := start(t)
	sender, receiver := r.queue("--lock", "3s")
	r.send(sender, "a")
	r.cli.Run("queue", "create", "s", "--sessions", "--lock", "5m")
	r.cli.Run("send", "s", "b", "--session", "one")
	holder := r.script("node", "hold.js")
	lockedUntil := must(time.Parse(time.RFC3339, holder.Event("holding")["until"]))(r)
	holder.Kill()

	if m := r.expect(receiver, "a"); m.DeliveryCount != 2 || time.Now().Before(lockedUntil) {
		t.Errorf("delivery %d, %v before the lock ended", m.DeliveryCount, time.Until(lockedUntil))
	}
	// A session is free as soon as its link has gone.
	r.expect(must(r.client().AcceptNextSessionForQueue(r.ctx, "s", nil))(r), "b")
}

func TestWorkGoesOnAcrossRestarts(t *testing.T) {
	r := start(t)
	r.cli.Run("queue", "create", "q", "--lock", "2s", "--max-deliveries", "1000")
	client := r.clientOf(r.cli.ConnectionString(), azservicebus.ClientOptions{
		RetryOptions: azservicebus.RetryOptions{MaxRetries: 1000, RetryDelay: 20 * time.Millisecond, MaxRetryDelay: 200 * time.Millisecond},
	})
	sender, receiver := must(client.NewSender("q", nil))(r), must(client.NewReceiverForQueue("q", nil))(r)
	var sent, completed atomic.Int64
	var seen sync.Map
	var workers sync.WaitGroup
	defer workers.Wait()
	receiving, stopReceiving := context.WithCancel(r.ctx)
	defer stopReceiving()
	sending, stopSending := context.WithCancel(receiving)
	defer stopSending()
	workers.Go(func() {
		for sender.SendMessage(sending, &azservicebus.Message{Body: []byte(strconv.FormatInt(sent.Load(), 10))}, nil) == nil {
			sent.Add(1)
			time.Sleep(time.Millisecond)
		}
	})
	workers.Go(func() {
		for receiving.Err() == nil {
			messages, _ := receiver.ReceiveMessages(receiving, 10, nil) // the SDK connects again at the next call
			// It would retry a completion on the connection that was lost, whatever the server does.
			brief, cancel := context.WithTimeout(receiving, time.Second)
			for _, m := range messages {
				if seen.Store(string(m.Body), true); receiver.CompleteMessage(brief, m, nil) == nil {
					completed.Add(1)
				}
			}
			cancel()
		}
	})
	progress := func() {
		sentGoal, completedGoal := sent.Load()+50, completed.Load()+50
		testbed.Eventually(t, "progress", func() bool { return sent.Load() > sentGoal && completed.Load() > completedGoal })
	}
	progress()
	r.node.Restart()
	progress()
	if status := r.node.Stop(); status != 0 {
		t.Errorf("the node exited with status %d", status)
	}
	r.node.Restart()
	progress()
	stopSending()
	for n := range sent.Load() {
		testbed.Eventually(t, "message "+strconv.FormatInt(n, 10), func() bool {
			_, found := seen.Load(strconv.FormatInt(n, 10))
			return found
		})
	}
}

func TestAProcessorOutlivesARestart(t *testing.T) {
	r := start(t)
	r.cli.Run("queue", "create", "q")
	processor := r.script("node", "processor.js")
	for _, body := range []string{"before", "after a kill", "after a stop"} {
		r.cli.Run("send", "q", body)
		for processor.Event("processed")["body"] != body { // one may come again
		}
		if body == "after a kill" {
			r.node.Stop()
		}
		r.node.Restart()
	}
}

func TestMessageSizes(t *testing.T) {
	r := start(t)
	sender, receiver := r.queue()
	r.send(sender, string(make([]byte, 256<<10)))
	r.expect(receiver, string(make([]byte, 256<<10)))
	for _, size := range []int{256<<10 + 1, 1 << 20} {
		if err := sender.SendMessage(r.ctx, &azservicebus.Message{Body: make([]byte, size)}, nil); err == nil {
			t.Errorf("a body of %d bytes was taken", size)
		}
	}

	r.cli.Run("queue", "create", "large", "--max-message-size", "100MiB")
	body, client := make([]byte, 100<<20), r.client()
	_, _ = rand.Read(body)
	r.check(must(client.NewSender("large", nil))(r).SendMessage(r.ctx, &azservicebus.Message{Body: body}, nil))
	receiver = must(client.NewReceiverForQueue("large", nil))(r)
	m := must(receiver.ReceiveMessages(r.ctx, 1, nil))(r)[0]
	if !bytes.Equal(m.Body, body) {
		t.Error("100 MiB came back changed")
	}
	r.check(receiver.CompleteMessage(r.ctx, m, nil))
	t.Logf("the node's peak memory: %d MiB", r.node.Memory("VmHWM")>>20)
}

func TestATopicsMessageSizeGovernsBatchesAndSessionState(t *testing.T) {
	r := start(t)
	r.cli.Run("topic", "create", "t", "--max-message-size", "3MiB")
	r.cli.Run("subscription", "create", "t", "s", "--sessions")
	client := r.clientOf(r.cli.ConnectionString(), noRetries())
	session := must(client.AcceptSessionForSubscription(r.ctx, "t", "s", "one", nil))(r)
	r.check(session.SetSessionState(r.ctx, make([]byte, 3<<20), nil))
	if session.SetSessionState(r.ctx, make([]byte, 3<<20+1), nil) == nil {
		t.Error("a state past the limit was taken")
	}
	sender := must(client.NewSender("t", nil))(r)
	batch := must(sender.NewMessageBatch(r.ctx, nil))(r)
	for batch.AddMessage(&azservicebus.Message{Body: make([]byte, 100<<10)}, nil) == nil {
	}
	if r.check(sender.SendMessageBatch(r.ctx, batch, nil)); batch.NumMessages() != 10 {
		t.Errorf("a batch took %d messages of 100 KiB", batch.NumMessages())
	}
}
