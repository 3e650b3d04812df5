package hubs_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/Azure/go-amqp"

	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
)

const defaultGroup = azeventhubs.DefaultConsumerGroup

func TestGoClientSendsAndReads(t *testing.T) {
	r := start(t)
	producer := r.as(r.cli.Key("sender", "send", hub)).producer()
	properties, err := producer.GetEventHubProperties(r.ctx, nil)
	r.check(err)
	same(r, "partitions", properties.PartitionIDs, []string{"0", "1", "2", "3"})
	before, err := producer.GetPartitionProperties(r.ctx, "2", nil)
	r.check(err)
	same(r, "an empty partition", before, azeventhubs.PartitionProperties{
		EventHubName: hub, PartitionID: "2", IsEmpty: true, BeginningSequenceNumber: -1, LastEnqueuedSequenceNumber: -1,
		LastEnqueuedOffset: "-1", LastEnqueuedOn: time.UnixMilli(0),
	})

	sent := azeventhubs.EventData{
		Body: []byte("whole"), MessageID: new("m"), ContentType: new("text/plain"), CorrelationID: uint64(7),
		Properties: map[string]any{"n": int32(5), "on": true, "at": time.UnixMilli(1000), "name": "é"},
	}
	batch, err := producer.NewEventDataBatch(r.ctx, &azeventhubs.EventDataBatchOptions{PartitionKey: new("twelve bytes")})
	r.check(err)
	large := strings.Repeat("x", 1000<<10)
	r.check(errors.Join(batch.AddEventData(&sent, nil), batch.AddEventData(&azeventhubs.EventData{Body: []byte(large)}, nil)))
	same(r, "a batch that is full", errors.Is(batch.AddEventData(&azeventhubs.EventData{Body: []byte(large)}, nil), azeventhubs.ErrEventDataTooLarge), true)
	r.check(producer.SendEventDataBatch(r.ctx, batch, nil))

	listener := r.as(r.cli.Key("reader", "listen", hub))
	events := listener.receive(listener.reader(defaultGroup, "2", fromStart()), "whole", large)
	same(r, "the event", events[0].EventData, sent)
	same(r, "its key", *events[0].PartitionKey, "twelve bytes")
	after, err := producer.GetPartitionProperties(r.ctx, "2", nil)
	r.check(err)
	same(r, "the partition", after, azeventhubs.PartitionProperties{
		EventHubName: hub, PartitionID: "2", LastEnqueuedSequenceNumber: 1, LastEnqueuedOffset: events[1].Offset, LastEnqueuedOn: *events[1].EnqueuedTime,
	})

	for i := range 8 {
		r.check(r.send(producer, azeventhubs.EventDataBatchOptions{}, fmt.Sprint(i)))
	}
	r.receive(r.reader(defaultGroup, "3", fromStart()), "3", "7")
}

func TestStartPositions(t *testing.T) {
	r := start(t, "--partitions", "1")
	producer := r.producer()
	r.check(r.send(producer, to("0"), "a", "b"))
	b := r.receive(r.reader(defaultGroup, "0", fromStart()), "a", "b")[1]
	testbed.Eventually(t, "a millisecond has passed", func() bool { return time.Since(*b.EnqueuedTime) > time.Millisecond })
	r.check(r.send(producer, to("0"), "c"))
	for _, c := range []struct {
		from azeventhubs.StartPosition
		want string
	}{
		{azeventhubs.StartPosition{SequenceNumber: &b.SequenceNumber}, "c"},
		{azeventhubs.StartPosition{SequenceNumber: &b.SequenceNumber, Inclusive: true}, "b"},
		{azeventhubs.StartPosition{Offset: &b.Offset}, "c"},
		{azeventhubs.StartPosition{Offset: &b.Offset, Inclusive: true}, "b"},
		{azeventhubs.StartPosition{EnqueuedTime: b.EnqueuedTime}, "c"},
		{azeventhubs.StartPosition{EnqueuedTime: b.EnqueuedTime, Inclusive: true}, "a"},
	} {
		r.receive(r.reader(defaultGroup, "0", azeventhubs.PartitionClientOptions{StartPosition: c.from, Prefetch: -1}), c.want)
	}

	got := make(chan []*azeventhubs.ReceivedEventData)
	latest := r.reader("late", "0", azeventhubs.PartitionClientOptions{})
	go func() {
		events, _ := latest.ReceiveEvents(r.ctx, 1, nil)
		got <- events
	}()
	testbed.Eventually(t, "the reader is attached", func() bool { return len(r.state().Hub.Groups) == 2 })
	r.check(r.send(producer, to("0"), "d"))
	same(r, "from the end", string((<-got)[0].Body), "d")
}

// The Go client never settles, so deliveries that waited for that would pile up.
func TestALongReplayKeepsItsLink(t *testing.T) {
	r := start(t, "--partitions", "1")
	producer, reader, bodies := r.producer(), r.reader(defaultGroup, "0", fromStart()), make([]string, 10_000)
	for range 14 {
		r.check(r.send(producer, to("0"), bodies...))
	}
	for i := range int64(14) {
		same(r, "the first number", r.receive(reader, bodies...)[0].SequenceNumber, i*10_000)
	}
}

func TestOwnerLevels(t *testing.T) {
	r := start(t)
	r.check(r.send(r.producer(), to("0"), "a"))
	at := func(level int64) *azeventhubs.PartitionClient {
		options := fromStart()
		options.OwnerLevel = &level
		return r.reader("g", "0", options)
	}
	lost := func(reader *azeventhubs.PartitionClient) {
		t.Helper()
		if failure, ok := errors.AsType[*azeventhubs.Error](r.refusal(reader)); !ok || failure.Code != azeventhubs.ErrorCodeOwnershipLost {
			t.Fatalf("got %v, want the ownership lost", failure)
		}
	}
	plain, first, second := r.reader("g", "0", fromStart()), at(1), at(1)
	r.receive(plain, "a")
	r.receive(first, "a")
	lost(plain)
	lost(at(0))
	r.receive(second, "a")
	lost(first)
	r.receive(r.reader("other", "0", fromStart()), "a")
	r.check(second.Close(r.ctx))
	r.receive(at(0), "a")
}

func TestRefusalsOverAMQP(t *testing.T) {
	r := start(t)
	producer := r.producer()
	r.failsWith(r.send(producer, to("4"), "x"), "com.microsoft:argument-out-of-range")
	r.failsWith(r.refusal(r.reader(defaultGroup, "first", fromStart())), "choose from 0 to 3")
	r.failsWith(r.refusal(r.reader("$bad", "0", fromStart())), "consumer group's name")
	r.failsWith(r.refusal(r.reader(defaultGroup, "0", azeventhubs.PartitionClientOptions{
		StartPosition: azeventhubs.StartPosition{SequenceNumber: new(int64(9))},
	})), "beyond the end")

	sender, listener := r.as(r.cli.Key("sender", "send", hub)), r.as(r.cli.Key("listener", "listen", hub))
	r.failsWith(listener.send(listener.producer(), to("0"), "x"), "unauthorized")
	r.failsWith(sender.refusal(sender.reader(defaultGroup, "0", fromStart())), "unauthorized")
	_, err := r.as(r.cli.Key("elsewhere", "manage", "office")).producer().GetEventHubProperties(r.ctx, nil)
	r.failsWith(err, "status code 401")
	_, err = r.as(r.cli.Namespace("tenant")).producer().GetEventHubProperties(r.ctx, nil)
	r.failsWith(err, "could not be found")

	r.check(r.send(producer, to("0"), "a"))
	revoked, orphaned := listener.reader(defaultGroup, "0", fromStart()), r.reader(defaultGroup, "0", fromStart())
	r.receive(revoked, "a")
	r.receive(orphaned, "a")
	r.cli.Run("key", "revoke", "listener")
	r.failsWith(r.refusal(revoked), "has been revoked")
	r.cli.Run("hub", "delete", hub, "--yes")
	r.failsWith(r.refusal(orphaned), hub+"' could not be found")
	r.failsWith(r.send(producer, to("0"), "x"), "could not be found")
}

func TestAPlainAMQPClient(t *testing.T) {
	r := start(t, "--partitions", "1")
	key, err := sas.ParseConnection(r.cli.ConnectionString())
	r.check(err)
	conn, err := amqp.Dial(r.ctx, "amqp://"+r.node.Address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(key.KeyName, key.Secret)})
	r.check(err)
	defer conn.Close()
	session, err := conn.NewSession(r.ctx, nil)
	r.check(err)
	sender, err := session.NewSender(r.ctx, hub, nil)
	r.check(err)
	r.check(sender.Send(r.ctx, &amqp.Message{Value: "plain"}, nil))

	_, err = session.NewReceiver(r.ctx, hub, nil)
	r.failsWith(err, "ConsumerGroups/$Default/Partitions/N")
	receiver, err := session.NewReceiver(r.ctx, strings.ToLower(hub+"/ConsumerGroups/$Default/Partitions/0"), &amqp.ReceiverOptions{
		Credit: -1, RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(), SettlementMode: amqp.ReceiverSettleModeSecond.Ptr(),
	})
	r.check(err)
	r.check(receiver.IssueCredit(5))
	m, err := receiver.Receive(r.ctx, nil)
	r.check(err)
	same(r, "the value", m.Value, "plain")
	r.check(receiver.AcceptMessage(r.ctx, m))
	r.check(receiver.DrainCredit(r.ctx, nil))
	same(r, "on the command line", r.cli.Run("hub", "tail", hub, "--no-follow"), "plain\n")
}

// Azure's .NET and Java clients ask about a hub without a word to $cbs.
func TestARequestMayCarryItsOwnToken(t *testing.T) {
	r := start(t)
	conn, err := amqp.Dial(r.ctx, "amqp://"+r.node.Address, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	r.check(err)
	defer conn.Close()
	session, err := conn.NewSession(r.ctx, nil)
	r.check(err)
	requests, err := session.NewSender(r.ctx, "$management", nil)
	r.check(err)
	replies, err := session.NewReceiver(r.ctx, "$management", &amqp.ReceiverOptions{Credit: 10})
	r.check(err)
	r.cli.Run("hub", "create", "other")
	good, others := r.cli.Key("sender", "send", hub).Token(hub), r.cli.Token("other")
	for i, step := range []struct {
		name, token string
		status      int32
	}{{hub, "", 401}, {hub, good + "0", 401}, {hub, others, 401}, {hub, good, 200}, {"other", good, 401}, {"other", others, 200}} {
		r.check(requests.Send(r.ctx, &amqp.Message{ApplicationProperties: map[string]any{
			"operation": "READ", "type": "com.microsoft:eventhub", "name": step.name, "security_token": step.token,
		}}, nil))
		reply, err := replies.Receive(r.ctx, nil)
		r.check(err)
		same(r, fmt.Sprint("step ", i), []any{reply.ApplicationProperties["status-code"], reply.Value != nil}, []any{step.status, step.status == 200})
	}
	_, err = session.NewSender(r.ctx, hub, nil)
	r.failsWith(err, "unauthorized")
}
