package azure_test

import (
	"context"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/gorilla/websocket"

	"example.com/halfway/internal/wsconn"
)

func TestEverySettlement(t *testing.T) {
	r := start(t)
	sender, receiver := r.queue()
	r.send(sender, "a")
	m := r.expect(receiver, "a")
	lockedUntil := *m.LockedUntil
	if r.check(receiver.RenewMessageLock(r.ctx, m, nil)); !m.LockedUntil.After(lockedUntil) {
		t.Error("the lock was not renewed")
	}
	r.check(receiver.AbandonMessage(r.ctx, m, &azservicebus.AbandonMessageOptions{PropertiesToModify: map[string]any{"try": int32(2)}}))
	r.wantCode(receiver.RenewMessageLock(r.ctx, m, nil), azservicebus.CodeLockLost)

	if m = r.expect(receiver, "a"); m.DeliveryCount != 2 || m.ApplicationProperties["try"] != int32(2) {
		t.Errorf("after an abandon: delivery %d, properties %v", m.DeliveryCount, m.ApplicationProperties)
	}
	r.check(receiver.DeferMessage(r.ctx, m, nil))
	if peeked := must(receiver.PeekMessages(r.ctx, 5, nil))(r); len(peeked) != 1 || peeked[0].State != azservicebus.MessageStateDeferred {
		t.Errorf("peeked %v", peeked)
	}
	m = must(receiver.ReceiveDeferredMessages(r.ctx, []int64{*m.SequenceNumber}, nil))(r)[0]
	r.check(receiver.DeadLetterMessage(r.ctx, m, &azservicebus.DeadLetterOptions{Reason: new("why"), ErrorDescription: new("more")}))

	dead := must(r.client().NewReceiverForQueue("q", &azservicebus.ReceiverOptions{SubQueue: azservicebus.SubQueueDeadLetter}))(r)
	if m = r.expect(dead, "a"); *m.DeadLetterReason != "why" || *m.DeadLetterErrorDescription != "more" {
		t.Errorf("dead letter: %v", m.ApplicationProperties)
	}
	r.check(dead.CompleteMessage(r.ctx, m, nil))
	if left := must(r.admin().GetQueueRuntimeProperties(r.ctx, "q", nil))(r).TotalMessageCount; left != 0 {
		t.Errorf("%d messages are left", left)
	}
}

func TestAFullBatchArrivesInOrder(t *testing.T) {
	r := start(t)
	sender, _ := r.queue()
	batch := must(sender.NewMessageBatch(r.ctx, nil))(r)
	for batch.AddMessage(&azservicebus.Message{Body: []byte(strconv.Itoa(int(batch.NumMessages())))}, nil) == nil {
	}
	r.check(sender.SendMessageBatch(r.ctx, batch, nil))
	receiver := must(r.client().NewReceiverForQueue("q", &azservicebus.ReceiverOptions{ReceiveMode: azservicebus.ReceiveModeReceiveAndDelete}))(r)
	for next := 0; next < int(batch.NumMessages()); {
		for _, m := range must(receiver.ReceiveMessages(r.ctx, 1000, nil))(r) {
			if string(m.Body) != strconv.Itoa(next) || *m.SequenceNumber != int64(next+1) {
				t.Fatalf("message %d is %s, number %d", next, m.Body, *m.SequenceNumber)
			}
			next++
		}
	}
}

func TestScheduling(t *testing.T) {
	r := start(t)
	sender, receiver := r.queue()
	later := must(sender.ScheduleMessages(r.ctx, []*azservicebus.Message{{Body: []byte("never")}}, time.Now().Add(time.Hour), nil))(r)
	due := time.Now().Add(time.Second)
	must(sender.ScheduleMessages(r.ctx, []*azservicebus.Message{{Body: []byte("soon")}}, due, nil))(r)
	r.check(sender.CancelScheduledMessages(r.ctx, later, nil))
	if r.expect(receiver, "soon"); time.Until(due) > time.Millisecond {
		t.Error("the message came early")
	}
	if left := must(receiver.PeekMessages(r.ctx, 5, nil))(r); len(left) != 1 {
		t.Errorf("%d messages are left, want the locked one", len(left))
	}
}

func TestSessions(t *testing.T) {
	r := start(t)
	sender, _ := r.queue("--sessions")
	client := r.clientOf(r.cli.ConnectionString(), noRetries())
	for _, id := range []string{"first", ""} {
		r.check(sender.SendMessage(r.ctx, &azservicebus.Message{SessionID: &id, Body: []byte("in " + id)}, nil))
	}
	r.wantCondition(sender.SendMessage(r.ctx, &azservicebus.Message{}, nil), "amqp:not-allowed")
	session := must(client.AcceptNextSessionForQueue(r.ctx, "q", nil))(r)
	if until := time.Until(session.LockedUntil()); session.SessionID() != "first" || until <= 0 || until > time.Minute {
		t.Fatalf("session %q, locked for %v", session.SessionID(), until)
	}
	_, err := client.AcceptSessionForQueue(r.ctx, "q", "first", nil)
	r.wantCondition(err, "com.microsoft:session-cannot-be-locked")
	r.expect(must(client.AcceptSessionForQueue(r.ctx, "q", "", nil))(r), "in ")
	if peeked := must(session.PeekMessages(r.ctx, 5, nil))(r); len(peeked) != 1 {
		t.Errorf("peeked %d messages in one session", len(peeked))
	}
	r.expect(session, "in first")
	r.check(session.SetSessionState(r.ctx, []byte("state"), nil))
	r.check(session.RenewSessionLock(r.ctx, nil))
	r.check(session.Close(r.ctx))

	session = must(r.client().AcceptSessionForQueue(r.ctx, "q", "first", nil))(r)
	if m, state := r.expect(session, "in first"), must(session.GetSessionState(r.ctx, nil))(r); m.DeliveryCount != 1 || string(state) != "state" {
		t.Errorf("delivery %d, state %q", m.DeliveryCount, state)
	}
}

func TestTopicMadeByTheAdminClient(t *testing.T) {
	r := start(t)
	manager, client := r.admin(), r.client()
	must(manager.CreateTopic(r.ctx, "shop/events", nil))(r)
	must(manager.CreateSubscription(r.ctx, "shop/events", "big", &admin.CreateSubscriptionOptions{Properties: &admin.SubscriptionProperties{
		DefaultRule: &admin.RuleProperties{
			Name: "big", Filter: &admin.SQLFilter{Expression: "total > 100"}, Action: &admin.SQLAction{Expression: "SET tier = 'gold'"},
		},
	}}))(r)
	sender := must(client.NewSender("SHOP/Events", nil))(r)
	for _, total := range []int{5, 500} {
		r.check(sender.SendMessage(r.ctx, &azservicebus.Message{Body: []byte(strconv.Itoa(total)), ApplicationProperties: map[string]any{"total": total}}, nil))
	}
	if m := r.expect(must(client.NewReceiverForSubscription("shop/events", "big", nil))(r), "500"); m.ApplicationProperties["tier"] != "gold" {
		t.Errorf("properties %v", m.ApplicationProperties)
	}
	_, err := must(client.NewReceiverForSubscription("shop/events", "absent", nil))(r).ReceiveMessages(r.ctx, 1, nil)
	r.wantCode(err, azservicebus.CodeNotFound)
}

func TestOverWebSocketAndWithoutTLS(t *testing.T) {
	r := start(t)
	_, receiver := r.queue()
	dial := func(ctx context.Context, args azservicebus.NewWebSocketConnArgs) (net.Conn, error) {
		ws, _, err := (&websocket.Dialer{TLSClientConfig: r.node.TLS(), Subprotocols: []string{"amqp"}}).DialContext(ctx, args.Host, nil)
		if err != nil {
			return nil, err
		}
		return wsconn.New(ws), nil
	}
	plain := must(azservicebus.NewClientFromConnectionString(r.cli.ConnectionString()+";UseDevelopmentEmulator=true", nil))(r)
	defer func() { _ = plain.Close(r.ctx) }()
	for _, client := range []*azservicebus.Client{r.clientOf(r.cli.ConnectionString(), azservicebus.ClientOptions{NewWebSocketConn: dial}), plain} {
		body := string(slices.Repeat([]byte("frames "), 30_000))
		r.send(must(client.NewSender("q", nil))(r), body)
		r.expect(receiver, body)
	}
}

func TestASenderFollowsAQueueThatIsMadeAgain(t *testing.T) {
	r := start(t)
	sender, _ := r.queue()
	r.send(sender, "old")
	r.cli.Run("queue", "delete", "q", "--yes")
	_, receiver := r.queue()
	r.send(sender, "new")
	r.expect(receiver, "new")
}
