package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// jetStream is one NATS server that syncs every write.
type jetStream struct {
	address string
	pid     int
	admin   jetstream.JetStream
}

func startJetStream(b *Bench) amqpBroker {
	j := &jetStream{address: b.FreeAddress().String()}
	config := fmt.Sprintf("listen: %q\njetstream { store_dir: %q, sync_interval: always }\n", j.address, b.TempDir())
	j.pid = b.Start(exec.Command("nats-server", "-c", b.WriteFile("nats.conf", config)))
	b.Await("NATS", func() (err error) {
		j.admin, err = j.connect(b.Context())
		return err
	})
	return j
}

func (j *jetStream) connect(ctx context.Context) (jetstream.JetStream, error) {
	conn, err := nats.Connect("nats://" + j.address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, conn.Close)
	return jetstream.New(conn)
}

func (j *jetStream) pids() []int { return []int{j.pid} }

func (j *jetStream) create(ctx context.Context, name string, c amqpCase) error {
	config := jetstream.StreamConfig{Name: name, Storage: jetstream.FileStorage, Retention: jetstream.WorkQueuePolicy, AllowAtomicPublish: true}
	if c.readers > 1 {
		config.Retention = jetstream.InterestPolicy
	}
	_, err := j.admin.CreateStream(ctx, config)
	return err
}

func (j *jetStream) remove(ctx context.Context, name string, _ amqpCase) error {
	return j.admin.DeleteStream(ctx, name)
}

func (j *jetStream) sender(ctx context.Context, name string, _ amqpCase) (amqpSender, error) {
	js, err := j.connect(ctx)
	return jetStreamSender{ctx, js, name}, err
}

func (j *jetStream) receiver(ctx context.Context, name string, reader int, _ amqpCase) (func() error, error) {
	js, err := j.connect(ctx)
	if err != nil {
		return nil, err
	}
	consumer, err := js.CreateConsumer(ctx, name, jetstream.ConsumerConfig{Durable: fmt.Sprint("s", reader), MaxAckPending: 2 * amqpWindow})
	if err != nil {
		return nil, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(amqpWindow))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, messages.Stop)
	return func() error {
		m, err := messages.Next()
		if err != nil {
			return err
		}
		return m.Ack()
	}, nil
}

type jetStreamSender struct {
	ctx     context.Context
	js      jetstream.JetStream
	subject string
}

func (s jetStreamSender) send(body []byte) (func() error, error) {
	future, err := s.js.PublishAsync(s.subject, body)
	return func() error {
		select {
		case <-future.Ok():
			return nil
		case err := <-future.Err():
			return err
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}, err
}

func (s jetStreamSender) sendBatch(body []byte) error {
	id := rand.Text()
	part := func(n int) *nats.Msg {
		return &nats.Msg{Subject: s.subject, Data: body, Header: nats.Header{"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(n)}}}
	}
	for n := 1; n < amqpBatchSize; n++ {
		if err := s.js.Conn().PublishMsg(part(n)); err != nil {
			return err
		}
	}
	last := part(amqpBatchSize)
	last.Header.Set("Nats-Batch-Commit", "1")
	reply, err := s.js.Conn().RequestMsgWithContext(s.ctx, last)
	if err != nil {
		return err
	}
	var confirmation struct{ Count int }
	if json.Unmarshal(reply.Data, &confirmation) != nil || confirmation.Count != amqpBatchSize {
		return fmt.Errorf("a batch was answered with %s", reply.Data)
	}
	return nil
}
