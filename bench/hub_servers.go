package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/halfway/internal/testbed"
)

type hubHalfway struct {
	node   *testbed.Node
	secure bool
}

func startHubHalfway(b *Bench) hubHalfway { return hubHalfway{node: testbed.StartNode(b)} }

func (h hubHalfway) pids() []int { return []int{h.node.PID()} }

func connectionString(node *testbed.Node, secure bool) string {
	if secure {
		return node.Operator.ConnectionString()
	}
	return node.Operator.ConnectionString() + ";UseDevelopmentEmulator=true"
}

func (h hubHalfway) createLogs(_ context.Context, name string) error {
	h.node.Operator.Run("hub", "create", name, "--partitions", fmt.Sprint(hubPartitions))
	return nil
}

func (h hubHalfway) removeLogs(_ context.Context, name string) error {
	h.node.Operator.Run("hub", "delete", name, "--yes")
	return nil
}

func (h hubHalfway) appender(ctx context.Context, name string, partition int) (func([]byte) error, error) {
	client, err := azeventhubs.NewProducerClientFromConnectionString(connectionString(h.node, h.secure), name,
		&azeventhubs.ProducerClientOptions{TLSConfig: h.node.TLS()})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = client.Close(context.Background()) })
	options := &azeventhubs.EventDataBatchOptions{PartitionID: new(fmt.Sprint(partition))}
	return func(body []byte) error {
		batch, err := client.NewEventDataBatch(ctx, options)
		for i := 0; err == nil && i < amqpBatchSize; i++ {
			err = batch.AddEventData(&azeventhubs.EventData{Body: body}, nil)
		}
		if err != nil {
			return err
		}
		return client.SendEventDataBatch(ctx, batch, nil)
	}, nil
}

func (h hubHalfway) replay(ctx context.Context, name string, partition int, count int64) error {
	client, err := azeventhubs.NewConsumerClientFromConnectionString(connectionString(h.node, h.secure), name, azeventhubs.DefaultConsumerGroup,
		&azeventhubs.ConsumerClientOptions{TLSConfig: h.node.TLS()})
	if err != nil {
		return err
	}
	defer client.Close(ctx)
	reader, err := client.NewPartitionClient(fmt.Sprint(partition), &azeventhubs.PartitionClientOptions{
		StartPosition: azeventhubs.StartPosition{Earliest: new(true)}, Prefetch: hubPrefetch,
	})
	for next := int64(0); err == nil && next < count; {
		var events []*azeventhubs.ReceivedEventData
		events, err = reader.ReceiveEvents(ctx, amqpBatchSize, nil)
		for _, event := range events {
			err, next = errors.Join(err, checkReplayed(next, event.SequenceNumber, len(event.Body))), next+1
		}
	}
	return err
}

// hubJetStream has a stream for each partition.
type hubJetStream struct{ *jetStream }

func (j hubJetStream) createLogs(ctx context.Context, name string) (err error) {
	for partition := 0; err == nil && partition < hubPartitions; partition++ {
		_, err = j.admin.CreateStream(ctx, jetstream.StreamConfig{Name: fmt.Sprint(name, partition), Storage: jetstream.FileStorage, AllowAtomicPublish: true})
	}
	return err
}

func (j hubJetStream) removeLogs(ctx context.Context, name string) (err error) {
	for partition := range hubPartitions {
		err = errors.Join(err, j.admin.DeleteStream(ctx, fmt.Sprint(name, partition)))
	}
	return err
}

func (j hubJetStream) appender(ctx context.Context, name string, partition int) (func([]byte) error, error) {
	sender, err := j.sender(ctx, fmt.Sprint(name, partition), amqpCase{})
	return sender.sendBatch, err
}

func (j hubJetStream) replay(ctx context.Context, name string, partition int, count int64) error {
	js, err := j.connect(ctx)
	if err != nil {
		return err
	}
	consumer, err := js.OrderedConsumer(ctx, fmt.Sprint(name, partition), jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(hubPrefetch))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for next := range count {
		m, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		place, err := m.Metadata()
		if err == nil {
			err = checkReplayed(next, int64(place.Sequence.Stream)-1, len(m.Data()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
