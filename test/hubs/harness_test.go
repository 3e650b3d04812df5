// Package hubs_test runs the built binary's event hubs as their users do: with
// Azure's clients, over HTTP and from the command line.
package hubs_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/google/go-cmp/cmp"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
)

// hub is the path of the hub that every test starts with.
const hub = "plant/Sensors"

// rig is a node with a hub, and a user of it.
type rig struct {
	*testing.T
	ctx  context.Context
	node *testbed.Node
	cli  testbed.Client
}

func start(t *testing.T, hubFlags ...string) rig {
	t.Parallel()
	return withHub(t, testbed.StartNode(t), hubFlags...)
}

func withHub(t *testing.T, node *testbed.Node, flags ...string) rig {
	node.Operator.Run(append([]string{"hub", "create", hub}, flags...)...)
	ctx, cancel := context.WithTimeout(context.Background(), 2*testbed.Patience)
	t.Cleanup(cancel)
	return rig{t, ctx, node, node.Operator}
}

func (r rig) as(client testbed.Client) rig {
	r.cli = client
	return r
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func same[T any](r rig, what string, got, want T) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func (r rig) mentions(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func (r rig) failsWith(err error, says string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		r.Errorf("got %v, want an error with %q", err, says)
	}
}

func (r rig) state() schema.Entity { return testbed.JSON[schema.Entity](r.cli, "hub", "show", hub) }

// expect makes a request beneath the hub, and ends the test on any other status.
func (r rig) expect(status int, method, beneath, body string, header ...string) testbed.Answer {
	r.Helper()
	header = append(header, "Authorization", r.cli.Token(hub), "Accept", "application/json")
	answer := testbed.Fetch(r, r.node.HTTP(), method, r.node.URL("/"+hub+beneath), body, header...)
	if answer.Status != status {
		r.Fatalf("%s %s: %d %.300s; want %d", method, beneath, answer.Status, answer.Body, status)
	}
	return answer
}

func decode[T any](r rig, text string) (value T) {
	r.Helper()
	r.check(json.Unmarshal([]byte(text), &value))
	return value
}

func (r rig) producer() *azeventhubs.ProducerClient {
	client, err := azeventhubs.NewProducerClientFromConnectionString(r.cli.ConnectionString(), hub, &azeventhubs.ProducerClientOptions{
		TLSConfig: r.node.TLS(), RetryOptions: azeventhubs.RetryOptions{MaxRetries: -1},
	})
	r.check(err)
	r.Cleanup(func() { _ = client.Close(r.ctx) })
	return client
}

// send sends the bodies as one batch.
func (r rig) send(client *azeventhubs.ProducerClient, options azeventhubs.EventDataBatchOptions, bodies ...string) error {
	batch, err := client.NewEventDataBatch(r.ctx, &options)
	for i := 0; err == nil && i < len(bodies); i++ {
		err = batch.AddEventData(&azeventhubs.EventData{Body: []byte(bodies[i])}, nil)
	}
	if err != nil {
		return err
	}
	return client.SendEventDataBatch(r.ctx, batch, nil)
}

func to(partition string) azeventhubs.EventDataBatchOptions {
	return azeventhubs.EventDataBatchOptions{PartitionID: &partition}
}

func fromStart() azeventhubs.PartitionClientOptions {
	return azeventhubs.PartitionClientOptions{StartPosition: azeventhubs.StartPosition{Earliest: new(true)}}
}

func (r rig) reader(group, partition string, options azeventhubs.PartitionClientOptions) *azeventhubs.PartitionClient {
	client, err := azeventhubs.NewConsumerClientFromConnectionString(r.cli.ConnectionString(), hub, group, &azeventhubs.ConsumerClientOptions{
		TLSConfig: r.node.TLS(), RetryOptions: azeventhubs.RetryOptions{MaxRetries: -1},
	})
	r.check(err)
	r.Cleanup(func() { _ = client.Close(r.ctx) })
	reader, err := client.NewPartitionClient(partition, &options)
	r.check(err)
	return reader
}

// receive takes events, which must have those bodies.
func (r rig) receive(reader *azeventhubs.PartitionClient, bodies ...string) []*azeventhubs.ReceivedEventData {
	r.Helper()
	events, err := reader.ReceiveEvents(r.ctx, len(bodies), nil)
	r.check(err)
	got := make([]string, len(events))
	for i, event := range events {
		got[i] = string(event.Body)
	}
	same(r, "bodies", got, bodies)
	return events
}

func (r rig) refusal(reader *azeventhubs.PartitionClient) error {
	_, err := reader.ReceiveEvents(r.ctx, 1, nil)
	return err
}
