// Package azure_test runs Azure's SDKs and other AMQP clients, unmodified, against the binary.
package azure_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/Azure/go-amqp"

	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
)

// rig is a test with a node of its own.
type rig struct {
	*testing.T
	ctx  context.Context
	node *testbed.Node
	cli  testbed.Client
}

func start(t *testing.T) rig {
	t.Parallel()
	node := testbed.StartNode(t)
	ctx, cancel := context.WithTimeout(context.Background(), 2*testbed.Patience)
	t.Cleanup(cancel)
	return rig{t, ctx, node, node.Operator}
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func must[T any](v T, err error) func(rig) T {
	return func(r rig) T {
		r.Helper()
		r.check(err)
		return v
	}
}

func (r rig) clientOf(connectionString string, options azservicebus.ClientOptions) *azservicebus.Client {
	options.TLSConfig = r.node.TLS()
	client := must(azservicebus.NewClientFromConnectionString(connectionString, &options))(r)
	r.Cleanup(func() { _ = client.Close(r.ctx) })
	return client
}

func (r rig) client() *azservicebus.Client {
	return r.clientOf(r.cli.ConnectionString(), azservicebus.ClientOptions{})
}

func noRetries() azservicebus.ClientOptions {
	return azservicebus.ClientOptions{RetryOptions: azservicebus.RetryOptions{MaxRetries: -1}}
}

func (r rig) admin() *admin.Client {
	options := &admin.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: r.node.HTTP()}}
	return must(admin.NewClientFromConnectionString(r.cli.ConnectionString(), options))(r)
}

// queue makes the queue "q", and returns a sender to it and a receiver from it.
func (r rig) queue(flags ...string) (*azservicebus.Sender, *azservicebus.Receiver) {
	r.cli.Run(append([]string{"queue", "create", "q"}, flags...)...)
	client := r.client()
	return must(client.NewSender("q", nil))(r), must(client.NewReceiverForQueue("q", nil))(r)
}

func (r rig) send(sender *azservicebus.Sender, bodies ...string) {
	r.Helper()
	for _, body := range bodies {
		r.check(sender.SendMessage(r.ctx, &azservicebus.Message{Body: []byte(body)}, nil))
	}
}

type messageSource interface {
	ReceiveMessages(context.Context, int, *azservicebus.ReceiveMessagesOptions) ([]*azservicebus.ReceivedMessage, error)
}

// expect receives one message, which must have that body.
func (r rig) expect(from messageSource, body string) *azservicebus.ReceivedMessage {
	r.Helper()
	m := must(from.ReceiveMessages(r.ctx, 1, nil))(r)[0]
	if string(m.Body) != body {
		r.Fatalf("received %.100q, want %.100q", m.Body, body)
	}
	return m
}

func (r rig) wantCode(err error, code azservicebus.Code) {
	r.Helper()
	if e, ok := errors.AsType[*azservicebus.Error](err); !ok || e.Code != code {
		r.Fatalf("got %v, want code %s", err, code)
	}
}

func (r rig) wantCondition(err error, condition amqp.ErrCond) {
	r.Helper()
	if e, ok := errors.AsType[*amqp.Error](err); !ok || e.Condition != condition {
		r.Fatalf("got %v, want %s", err, condition)
	}
}

func (r rig) key(user testbed.Client) sas.Connection {
	return must(sas.ParseConnection(user.ConnectionString()))(r)
}

// dial connects go-amqp with SASL PLAIN.
func (r rig) dial(user testbed.Client) (*amqp.Conn, *amqp.Session) {
	r.Helper()
	key := r.key(user)
	conn := must(amqp.Dial(r.ctx, "amqp://"+r.node.Address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(key.KeyName, key.Secret)}))(r)
	r.Cleanup(func() { _ = conn.Close() })
	return conn, must(conn.NewSession(r.ctx, nil))(r)
}

// rest makes a request of the REST data plane, which must succeed.
func (r rig) rest(method, path, body string, header ...string) testbed.Answer {
	r.Helper()
	answer := testbed.Fetch(r, r.node.HTTP(), method, r.node.URL(path), body, append(header, "Authorization", r.cli.Token("/"))...)
	if answer.Status != http.StatusOK && answer.Status != http.StatusCreated {
		r.Fatalf("%s %s: %d %s", method, path, answer.Status, answer.Body)
	}
	return answer
}
