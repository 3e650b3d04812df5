package azure_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// pair is the two links to a node that takes requests.
type pair struct {
	rig
	requests *amqp.Sender
	replies  *amqp.Receiver
}

func (r rig) pair(session *amqp.Session, address string) pair {
	return pair{r, must(session.NewSender(r.ctx, address, nil))(r), must(session.NewReceiver(r.ctx, address, nil))(r)}
}

func (p pair) ask(operation string, properties map[string]any, body any) *amqp.Message {
	p.Helper()
	request := &amqp.Message{
		Properties: &amqp.MessageProperties{MessageID: uint64(7)}, ApplicationProperties: map[string]any{"operation": operation}, Value: body,
	}
	maps.Copy(request.ApplicationProperties, properties)
	p.check(p.requests.Send(p.ctx, request, nil))
	reply := must(p.replies.Receive(p.ctx, nil))(p.rig)
	if p.check(p.replies.AcceptMessage(p.ctx, reply)); reply.Properties.CorrelationID != uint64(7) {
		p.Errorf("the reply's correlation id is %v", reply.Properties.CorrelationID)
	}
	return reply
}

func TestEverySectionAndTypeComesBack(t *testing.T) {
	r := start(t)
	r.cli.Run("queue", "create", "q")
	_, session := r.dial(r.cli)
	sender, receiver := must(session.NewSender(r.ctx, "/q", nil))(r), must(session.NewReceiver(r.ctx, "amqps://anywhere/Q", nil))(r)
	when := time.UnixMilli(1_700_000_000_123)
	for _, body := range []amqp.Message{
		{}, {Data: [][]byte{{}}}, {Data: [][]byte{{1}, {2}}}, {Value: map[string]any{"k": []any{int8(1), nil}}}, {Sequence: [][]any{{"a"}, {true}}},
	} {
		want := &body
		want.Header = &amqp.MessageHeader{Durable: true, Priority: 9, TTL: time.Hour}
		want.DeliveryAnnotations, want.Annotations, want.Footer = amqp.Annotations{"d": "x"}, amqp.Annotations{"x-own": int16(3)}, amqp.Annotations{"f": 1.5}
		want.Properties = &amqp.MessageProperties{
			MessageID: amqp.UUID{1}, UserID: []byte("u"), To: new("to"), Subject: new(""), ReplyTo: new("r"), CorrelationID: uint64(5),
			ContentType: new("a/b"), ContentEncoding: new("gzip"), CreationTime: &when, GroupID: new("g"), GroupSequence: new(uint32(0)), ReplyToGroupID: new("h"),
		}
		want.ApplicationProperties = map[string]any{
			"null": nil, "bool": true, "u8": uint8(1), "u16": uint16(2), "u32": uint32(3), "u64": uint64(1 << 63), "i8": int8(-1), "i16": int16(-2),
			"i32": int32(-3), "i64": int64(-4), "f32": float32(0.1), "f64": 0.2, "time": when, "uuid": amqp.UUID{2}, "bytes": []byte{0}, "text": "é", "array": []int32{1, 2},
		}
		r.check(sender.Send(r.ctx, want, nil))
		got := must(receiver.Receive(r.ctx, nil))(r)
		r.check(receiver.AcceptMessage(r.ctx, got))
		got.DeliveryTag, got.Properties.AbsoluteExpiryTime = nil, nil
		maps.DeleteFunc(got.Annotations, func(key, _ any) bool { return key.(string)[:5] == "x-opt" })
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(amqp.Message{})); diff != "" {
			t.Error(diff)
		}
	}
}

func TestASenderCannotBreakTheSDKsReceiver(t *testing.T) {
	r := start(t)
	_, receiver := r.queue()
	_, session := r.dial(r.cli)
	sender := must(session.NewSender(r.ctx, "q", nil))(r)
	r.wantCondition(sender.Send(r.ctx, &amqp.Message{Annotations: amqp.Annotations{"x-opt-partition-key": 5}}, nil), amqp.ErrCondNotAllowed)
	r.check(sender.Send(r.ctx, &amqp.Message{
		Annotations:           amqp.Annotations{"x-opt-locked-until": "soon", "x-opt-sequence-number": int32(9), "x-opt-deadletter-source": 1},
		ApplicationProperties: map[string]any{"DeadLetterReason": 5},
	}, nil))
	if m := r.expect(receiver, ""); *m.SequenceNumber != 1 || *m.DeadLetterReason != "5" || m.DeadLetterSource != nil {
		t.Errorf("received %+v", m)
	}
}

func TestABatchIsAllOrNothing(t *testing.T) {
	r := start(t)
	_, receiver := r.queue()
	_, session := r.dial(r.cli)
	sender := must(session.NewSender(r.ctx, "q", nil))(r)
	good := must(amqp.NewMessage([]byte("good")).MarshalBinary())(r)
	r.wantCondition(sender.Send(r.ctx, &amqp.Message{Format: 0x80013700, Data: [][]byte{good, good[:len(good)-1]}}, nil), amqp.ErrCondDecodeError)
	r.check(sender.Send(r.ctx, amqp.NewMessage([]byte("first")), nil))
	r.expect(receiver, "first")
}

func TestDeletingMessagesByRequest(t *testing.T) {
	r := start(t)
	sender, receiver := r.queue()
	r.send(sender, "a", "b", "c")
	_, session := r.dial(r.cli)
	management := r.pair(session, "q/$management")
	reply := management.ask("com.microsoft:batch-delete-messages", nil, map[string]any{"message-count": int32(2), "enqueued-time-utc": time.Now().Add(time.Hour)})
	if diff := cmp.Diff(map[string]any{"message-count": int32(2)}, reply.Value); diff != "" {
		t.Error(diff)
	}
	r.expect(receiver, "c")
	for _, operation := range []string{"com.microsoft:renew-lock", "com.microsoft:no-such-thing"} {
		if status := management.ask(operation, nil, "not a map").ApplicationProperties["statusCode"]; status != int32(400) {
			t.Errorf("%s: status %v", operation, status)
		}
	}
}

func TestMessagesCrossBetweenFrontEnds(t *testing.T) {
	r := start(t)
	sender, receiver := r.queue()
	const body = "bytes \x00\xff\r\n"
	r.rest("POST", "/q/messages", body, "Content-Type", "a/b", "BrokerProperties", `{"MessageId":"id","Label":"l","TimeToLive":60}`, "Count", "5")
	r.cli.WithInput(body).Run("send", "q", "--content-type", "a/b", "--id", "id", "--label", "l", "--ttl", "1m", "-p", "Count=5")
	for range 2 {
		m := r.expect(receiver, body)
		if m.MessageID != "id" || *m.Subject != "l" || *m.ContentType != "a/b" || *m.TimeToLive != time.Minute || m.ApplicationProperties["Count"] != int64(5) {
			t.Errorf("received %+v", m)
		}
		r.check(receiver.CompleteMessage(r.ctx, m, nil))
	}

	for range 2 {
		r.check(sender.SendMessage(r.ctx, &azservicebus.Message{
			Body: []byte(body), MessageID: new("id"), Subject: new("l"), ContentType: new("a/b"), ApplicationProperties: map[string]any{"Count": 5},
		}, nil))
	}
	answer := r.rest("DELETE", "/q/messages/head", "")
	var properties struct{ MessageID, Label string }
	r.check(json.Unmarshal([]byte(answer.Header.Get("BrokerProperties")), &properties))
	if answer.Body != body || answer.Header.Get("Content-Type") != "a/b" || answer.Header.Get("Count") != "5" || properties.MessageID != "id" || properties.Label != "l" {
		t.Errorf("REST received %+v", answer)
	}
	if got := r.cli.Run("receive", "q"); got != body {
		t.Errorf("the CLI received %q", got)
	}
	r.check(sender.SendAMQPAnnotatedMessage(r.ctx, &azservicebus.AMQPAnnotatedMessage{Body: azservicebus.AMQPAnnotatedMessageBody{Value: "a value"}}, nil))
	if got := r.cli.Run("receive", "q"); got != "a value" {
		t.Errorf("the CLI received %q", got)
	}
}

func TestDeletingByRequestKeepsToItsSession(t *testing.T) {
	r := start(t)
	r.cli.Run("queue", "create", "q", "--sessions")
	for _, session := range []string{"kept", "emptied"} {
		r.cli.Run("send", "q", session, "--session", session)
	}
	_, session := r.dial(r.cli)
	r.pair(session, "q/$management").ask("com.microsoft:batch-delete-messages", nil, map[string]any{"message-count": int32(5), "session-id": "emptied"})
	if left := r.cli.Run("peek", "q"); !strings.Contains(left, "kept") || strings.Contains(left, "emptied") {
		t.Errorf("left: %s", left)
	}
}
