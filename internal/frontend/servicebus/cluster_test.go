package servicebus

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
	"github.com/gorilla/websocket"
	"go.uber.org/goleak"

	"example.com/halfway/broker"
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store/pebblestore"
	"example.com/halfway/internal/wsconn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "a-secret-for-the-operator"

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type anyName struct{}

func (anyName) Claim(context.Context, names.Path, broker.Kind) error { return nil }
func (anyName) Release(context.Context, names.Path) error            { return nil }

// placement has the broker itself, or the address of the server that does.
type placement struct {
	broker *broker.Broker
	owner  string
}

func (p placement) DialOwner(ctx context.Context, _ string) (net.Conn, error) {
	if p.broker != nil {
		return nil, nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.owner)
	if err != nil {
		return nil, fault.New(fault.Unavailable, "%w", err)
	}
	return conn, nil
}

func (p placement) Broker(context.Context, string) (*broker.Broker, error) { return p.broker, nil }

// newOwner returns a server whose namespace has the queues "q" and, with sessions, "s".
func newOwner(t testing.TB) (*Server, *broker.Broker) {
	ctx, log := t.Context(), slog.New(slog.DiscardHandler)
	store := must(pebblestore.Open(ctx, "store", pebblestore.Options{Logger: log, Memory: pebblestore.NewMemory()}))(t)
	t.Cleanup(func() { _ = store.Close() })
	records := must(directory.Open(ctx, store, false, log))(t)
	t.Cleanup(records.Close)
	keyring := keys.New(records)
	check(t, keyring.Bootstrap(ctx, secret))
	b := must(broker.Open(ctx, broker.Config{Store: store, Namespace: names.DefaultNamespace, Names: anyName{}, Logger: log}))(t)
	t.Cleanup(b.Close)
	must(b.Create(ctx, names.MustParse("q"), broker.Queue, broker.Settings{}))(t)
	must(b.Create(ctx, names.MustParse("s"), broker.Queue, broker.Settings{Sessions: true}))(t)
	return &Server{Keys: keyring, Namespaces: placement{broker: b}, NamespaceOf: func(string) string { return "" }, Audit: log}, b
}

func listen(t testing.TB, serve func(context.Context, net.Conn)) (address string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { serve(ctx, conn) })
		}
	})
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

// twoNodes is a namespace's owner, and the address of a node that passes connections to it.
type twoNodes struct {
	owner, front *Server
	broker       *broker.Broker
	address      string
}

func startTwoNodes(t *testing.T) (context.Context, twoNodes) {
	t.Parallel()
	var n twoNodes
	n.owner, n.broker = newOwner(t)
	inner := listen(t, func(ctx context.Context, conn net.Conn) { n.owner.ServeForwarded(ctx, conn, names.DefaultNamespace) })
	n.front = &Server{Keys: n.owner.Keys, Namespaces: placement{owner: inner}, NamespaceOf: n.owner.NamespaceOf, Audit: n.owner.Audit}
	n.address = listen(t, func(ctx context.Context, conn net.Conn) { n.front.Serve(ctx, conn, "") })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx, n
}

func dial(ctx context.Context, address, password string) (*amqp.Conn, error) {
	return amqp.Dial(ctx, "amqp://"+address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(keys.OperatorKeyName, password)})
}

func TestTheSDKIsHandedOverAtItsFirstToken(t *testing.T) {
	ctx, n := startTwoNodes(t)
	client := must(azservicebus.NewClientFromConnectionString("Endpoint=sb://"+n.address+"/;UseDevelopmentEmulator=true;SharedAccessKeyName="+
		keys.OperatorKeyName+";SharedAccessKey="+secret, &azservicebus.ClientOptions{RetryOptions: azservicebus.RetryOptions{MaxRetries: -1}}))(t)
	defer func() { _ = client.Close(ctx) }()
	err := must(client.NewSender("absent", nil))(t).SendMessage(ctx, &azservicebus.Message{}, nil)
	if e, ok := errors.AsType[*azservicebus.Error](err); !ok || e.Code != azservicebus.CodeNotFound {
		t.Fatalf("the first token, which the owner answers, got %v", err)
	}
	check(t, must(client.NewSender("s", nil))(t).SendMessage(ctx, &azservicebus.Message{SessionID: new("one"), Body: make([]byte, 200<<10)}, nil))
	session := must(client.AcceptNextSessionForQueue(ctx, "s", nil))(t)
	check(t, session.CompleteMessage(ctx, must(session.ReceiveMessages(ctx, 1, nil))(t)[0], nil))
	if front, owner := n.front.Connections(), n.owner.Connections(); front != 0 || owner != 1 {
		t.Errorf("the front serves %d connections and the owner %d", front, owner)
	}
}

func TestAPasswordIsCheckedAndThenHandedOver(t *testing.T) {
	ctx, n := startTwoNodes(t)
	if _, err := dial(ctx, n.address, "guess"); err == nil {
		t.Fatal("a wrong secret was taken")
	}
	conn := must(dial(ctx, n.address, secret))(t)
	defer conn.Close()
	check(t, must(must(conn.NewSession(ctx, nil))(t).NewSender(ctx, "q", nil))(t).Send(ctx, amqp.NewMessage([]byte("a")), nil))
	if got := must(must(n.broker.Entity(names.MustParse("q")))(t).Source(broker.Main).Peek(ctx, 0, 5))(t); len(got) != 1 {
		t.Fatalf("the owner has %d messages", len(got))
	}

	n.broker.Close() // as when the namespace moves
	<-conn.Done()
	if e, ok := errors.AsType[*amqp.Error](conn.Err()); !ok || e.Condition != amqp.ErrCondConnectionForced {
		t.Errorf("the connection ended with %v", conn.Err())
	}
}

func TestAWebSocketOverTLSIsHandedOver(t *testing.T) {
	ctx, n := startTwoNodes(t)
	web := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { n.front.ServeWebSocket(ctx, w, r, "") }))
	defer web.Close()
	dialer := websocket.Dialer{TLSClientConfig: web.Client().Transport.(*http.Transport).TLSClientConfig}
	ws, _, err := dialer.DialContext(ctx, "wss://"+web.Listener.Addr().String(), nil)
	check(t, err)
	conn := must(amqp.NewConn(ctx, wsconn.New(ws), &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(keys.OperatorKeyName, secret)}))(t)
	defer conn.Close()
	check(t, must(must(conn.NewSession(ctx, nil))(t).NewSender(ctx, "q", nil))(t).Send(ctx, amqp.NewMessage(make([]byte, 200<<10)), nil))
	if owner := n.owner.Connections(); owner != 1 {
		t.Errorf("the owner serves %d connections", owner)
	}
}

// Within a TransactionScope, Azure's .NET client declares before its first token, and names the transaction in every request.
func TestATransactionMayBeginBeforeTheHandOverAndTakeRequests(t *testing.T) {
	ctx, n := startTwoNodes(t)
	p := newPeer(t, must(net.Dial("tcp", n.address))(t))
	coordinator := p.sender("")
	_, id := p.control(coordinator, typeDeclare, nil)
	same(t, "the token", p.putToken(p.node("$cbs"), "/"), 200)
	sender, node := p.sender("q"), p.node("q/$management")
	held := func() int { return len(must(entity(t, n.broker, "q").Source(broker.Main).Peek(ctx, 0, 5))(t)) }

	p.transaction = id
	condition, _ := p.transfer(sender, encoded(t, amqp.NewMessage(nil)))
	later := encoded(t, &amqp.Message{Annotations: amqp.Annotations{"x-opt-scheduled-enqueue-time": time.Now().Add(time.Hour)}})
	_, scheduled := p.ask(node, "schedule-message", map[string]any{"messages": []any{map[string]any{"message": later}}})
	peeked, _ := p.ask(node, "peek-message", map[string]any{"message-count": int32(5)})
	renewed, _ := p.ask(node, "renew-lock", map[string]any{"lock-tokens": []amqp.UUID{{1}}})
	same(t, "before the commit", []any{condition, peeked, renewed, held()}, []any{"", int32(204), int32(410), 0})
	condition, _ = p.control(coordinator, typeDischarge, id)
	same(t, "after it", []any{condition, held()}, []any{"", 2})

	for _, last := range []struct {
		operation, condition string
		left                 int
	}{{"remove-rule", "amqp:transaction:rollback", 2}, {"peek-message", "", 1}} {
		_, id = p.control(coordinator, typeDeclare, nil)
		p.transaction = id
		p.ask(node, "cancel-scheduled-message", scheduled)
		p.ask(node, last.operation, nil)
		condition, _ = p.control(coordinator, typeDischarge, id)
		same(t, "a cancellation with "+last.operation, []any{condition, held()}, []any{last.condition, last.left})
	}
}
