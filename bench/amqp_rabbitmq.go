package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/Azure/go-amqp"

	"example.com/halfway/test/tools/procstat"
)

// rabbitMQ is one node with quorum queues, the only kind that syncs before it confirms.
type rabbitMQ struct {
	amqpClient
	pid      int
	requests *amqp.Sender
	replies  *amqp.Receiver
}

func startRabbitMQ(b *Bench) *rabbitMQ {
	home, address, mapperPort := b.TempDir(), b.FreeAddress(), strconv.Itoa(b.FreeAddress().Port)
	// Erlang would start its port mapper as a daemon, which would outlive the run.
	b.Start(exec.Command("epmd", "-address", "127.0.0.1", "-port", mapperPort))
	b.AwaitPort("127.0.0.1:" + mapperPort)
	server := exec.Command("rabbitmq-server")
	server.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "LANG=C.UTF-8", "ERL_EPMD_PORT=" + mapperPort, "ERL_EPMD_ADDRESS=127.0.0.1",
		"RABBITMQ_NODENAME=bench@localhost", "RABBITMQ_DIST_PORT=" + strconv.Itoa(b.FreeAddress().Port),
		"RABBITMQ_MNESIA_BASE=" + home, "RABBITMQ_LOG_BASE=" + home, "RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(home, "plugins"),
		"RABBITMQ_CONFIG_FILE=" + b.WriteFile("rabbitmq.conf", "listeners.tcp.1 = "+address.String()+"\n"),
		// Without busy waiting, which would count as its CPU time and take the client's.
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
	}
	r := &rabbitMQ{pid: b.Start(server), amqpClient: amqpClient{
		address: address.String(), user: "guest", password: "guest",
		source: func(name string, reader int, _ amqpCase) string { return "/queues/" + rabbitQueue(name, reader) },
		target: func(name string, c amqpCase) string {
			if c.readers > 1 {
				return "/exchanges/" + name
			}
			return "/queues/" + rabbitQueue(name, 0)
		},
	}}
	b.AwaitPort(r.address)
	b.Must(r.openManagement(b.Context()))
	return r
}

func rabbitQueue(name string, reader int) string { return fmt.Sprint(name, "-", reader) }

func (r *rabbitMQ) pids() []int { return procstat.Tree(r.pid) }

// openManagement attaches the pair of links on which RabbitMQ takes HTTP-like requests.
func (r *rabbitMQ) openManagement(ctx context.Context) error {
	session, err := r.session(ctx)
	if err != nil {
		return err
	}
	const name, address = "management-link-pair", "/management"
	paired, settled, first := map[string]any{"paired": true}, amqp.SenderSettleModeSettled.Ptr(), amqp.ReceiverSettleModeFirst.Ptr()
	// The receiver comes first: a request that arrives before its credit ends the session.
	if r.replies, err = session.NewReceiver(ctx, address, &amqp.ReceiverOptions{
		Name: name, TargetAddress: address, Properties: paired, RequestedSenderSettleMode: settled, SettlementMode: first, Credit: 10_000,
	}); err != nil {
		return err
	}
	r.requests, err = session.NewSender(ctx, address, &amqp.SenderOptions{
		Name: name, SourceAddress: address, Properties: paired, SettlementMode: settled, RequestedReceiverSettleMode: first,
	})
	return err
}

func (r *rabbitMQ) request(ctx context.Context, method, path string, body map[string]any) error {
	replyTo := "$me"
	m := &amqp.Message{Properties: &amqp.MessageProperties{MessageID: path, To: &path, Subject: &method, ReplyTo: &replyTo}, Value: body}
	if body == nil {
		m.Value = amqp.Null{}
	}
	if err := r.requests.Send(ctx, m, nil); err != nil {
		return err
	}
	reply, err := r.replies.Receive(ctx, nil)
	if err == nil && !strings.HasPrefix(*reply.Properties.Subject, "2") {
		return fmt.Errorf("%s %s: %s %v", method, path, *reply.Properties.Subject, reply.Value)
	}
	return err
}

func (r *rabbitMQ) create(ctx context.Context, name string, c amqpCase) error {
	none := map[string]any{}
	err := r.request(ctx, "PUT", "/exchanges/"+name, map[string]any{"type": "fanout", "durable": true})
	for reader := range max(c.readers, 1) {
		queue := rabbitQueue(name, reader)
		err = errors.Join(err,
			r.request(ctx, "PUT", "/queues/"+queue, map[string]any{"durable": true, "arguments": map[string]any{"x-queue-type": "quorum"}}),
			r.request(ctx, "POST", "/bindings", map[string]any{"source": name, "destination_queue": queue, "binding_key": "", "arguments": none}))
	}
	return err
}

func (r *rabbitMQ) remove(ctx context.Context, name string, c amqpCase) error {
	err := r.request(ctx, "DELETE", "/exchanges/"+name, nil)
	for reader := range max(c.readers, 1) {
		err = errors.Join(err, r.request(ctx, "DELETE", "/queues/"+rabbitQueue(name, reader), nil))
	}
	return err
}
