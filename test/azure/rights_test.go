package azure_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
)

func TestRightsAndPaths(t *testing.T) {
	r := start(t)
	r.cli.Run("queue", "create", "shop/q")
	r.cli.Run("queue", "create", "shopping")
	user := r.cli.Key("till", "send", "shop")
	client := r.clientOf(user.ConnectionString(), noRetries())
	r.send(must(client.NewSender("shop/q", nil))(r), "a")
	for _, path := range []string{"shopping", "absent"} { // nor may it learn which exist
		r.wantCode(must(client.NewSender(path, nil))(r).SendMessage(r.ctx, &azservicebus.Message{}, nil), azservicebus.CodeUnauthorizedAccess)
	}
	receiver := must(client.NewReceiverForQueue("shop/q", nil))(r)
	_, err := receiver.ReceiveMessages(r.ctx, 1, nil)
	r.wantCode(err, azservicebus.CodeUnauthorizedAccess)

	_, session := r.dial(user)
	for _, address := range []string{"shopping", "absent", "shop/q/$DeadLetterQueue"} {
		_, err = session.NewReceiver(r.ctx, address, nil)
		r.wantCondition(err, amqp.ErrCondUnauthorizedAccess)
	}
	peek := map[string]any{"from-sequence-number": int64(0), "message-count": int32(1)}
	if reply := r.pair(session, "shop/q/$management").ask("com.microsoft:peek-message", nil, peek); reply.ApplicationProperties["statusCode"] != int32(401) {
		t.Errorf("a key that may only send peeked: %v", reply.ApplicationProperties)
	}
	key := r.key(user)
	if _, err := amqp.Dial(r.ctx, "amqp://"+r.node.Address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(key.KeyName, "guess")}); err == nil {
		t.Error("a wrong secret was taken")
	}
	if strings.Contains(r.node.Log(), key.Secret) {
		t.Error("the node logged a secret")
	}
}

func TestRevokingAKeyEndsItsConnections(t *testing.T) {
	r := start(t)
	r.cli.Run("queue", "create", "q")
	conn, session := r.dial(r.cli.Key("worker", "listen", "/"))
	receiver := must(session.NewReceiver(r.ctx, "q", nil))(r)
	r.cli.Run("key", "revoke", "worker")
	if _, err := receiver.Receive(r.ctx, nil); err == nil || r.ctx.Err() != nil {
		t.Fatalf("the link lived on: %v", err)
	}
	<-conn.Done()
}

func (r rig) anonymous() *amqp.Session {
	conn := must(amqp.Dial(r.ctx, "amqp://"+r.node.Address, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()}))(r)
	r.Cleanup(func() { _ = conn.Close() })
	return must(conn.NewSession(r.ctx, nil))(r)
}

// putToken returns the status with which a token for path is answered.
func (p pair) putToken(user testbed.Client, path string, life time.Duration) any {
	key, audience := p.key(user), "sb://localhost/"+path
	token := sas.Sign(audience, key.KeyName, key.Secret, time.Now().Add(life))
	return p.ask("put-token", map[string]any{"name": audience, "type": "servicebus.windows.net:sastoken"}, token).ApplicationProperties["status-code"]
}

func TestALinkLastsAsLongAsItsToken(t *testing.T) {
	r := start(t)
	session := r.anonymous()
	_, err := session.NewSender(r.ctx, "renewed", nil)
	r.wantCondition(err, amqp.ErrCondUnauthorizedAccess)
	tokens, receivers := r.pair(session, "$cbs"), map[string]*amqp.Receiver{}
	for _, path := range []string{"renewed", "lapsed"} {
		r.cli.Run("queue", "create", path)
		if status := tokens.putToken(r.cli, path, 5*time.Second); status != int32(200) {
			t.Fatalf("put-token: %v", status)
		}
		receivers[path] = must(session.NewReceiver(r.ctx, path, nil))(r)
		if path == "renewed" {
			tokens.putToken(r.cli, path, time.Hour)
		}
	}
	_, err = receivers["lapsed"].Receive(r.ctx, nil)
	r.wantCondition(err, amqp.ErrCondUnauthorizedAccess)
	r.cli.Run("send", "renewed", "a")
	must(receivers["renewed"].Receive(r.ctx, nil))(r)
}

func TestAConnectionKeepsToOneNamespace(t *testing.T) {
	r := start(t)
	tenant := r.cli.Namespace("acme")
	r.cli.Run("queue", "create", "q")
	r.cli.Run("send", "q", "the operator's")
	tenant.Run("queue", "create", "q")
	tenant.Run("send", "q", "the tenant's")
	r.expect(must(r.clientOf(tenant.ConnectionString(), noRetries()).NewReceiverForQueue("q", nil))(r), "the tenant's")

	tokens := r.pair(r.anonymous(), "$cbs")
	if first, second := tokens.putToken(r.cli, "q", time.Hour), tokens.putToken(tenant, "q", time.Hour); first != int32(200) || second != int32(401) {
		t.Errorf("tokens of two namespaces got %v and %v", first, second)
	}
}

func TestAConnectionWithoutACredentialIsDropped(t *testing.T) {
	r := start(t)
	socket := must(net.Dial("tcp", r.node.Address))(r)
	defer socket.Close()
	r.check(socket.SetDeadline(time.Now().Add(testbed.Patience)))
	must(socket.Write([]byte("AMQP\x03\x01\x00\x00")))(r)
	must(io.ReadAll(socket))(r)
}
