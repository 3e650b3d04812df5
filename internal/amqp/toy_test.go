package amqp

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const toyMaxMessage = 8 << 20

// toy is a server with one queue in memory. The password "secret" is good, and so
// is a link to "login". It settles a message to "hold" only when told to.
type toy struct {
	Server
	address   string
	stop      context.CancelFunc
	budget    Budget
	successor *toy // takes over a connection at its first credential

	mu       sync.Mutex
	queue    [][]byte
	held     []Delivery
	feeds    []*toyFeed
	outcomes []Outcome
	detached int
}

func startToy(t *testing.T, configure ...func(*toy)) *toy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	y := &toy{Server: Server{Mechanisms: []string{"ANONYMOUS", "PLAIN"}}, address: listener.Addr().String(), stop: stop}
	y.budget.Bytes = 1 << 30
	for _, f := range configure {
		f(y)
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { _ = y.Serve(ctx, socket, y.newHandler) })
		}
	})
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
		running.Wait()
	})
	return y
}

func (y *toy) newHandler(c *Conn) Handler { return toyHandler{y, c} }

// await waits until a condition on the toy's state holds.
func (y *toy) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := testContext(t); ; time.Sleep(time.Millisecond) {
		y.mu.Lock()
		done := holds()
		y.mu.Unlock()
		if done {
			return
		}
		if ctx.Err() != nil {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func (y *toy) release() {
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, d := range y.held {
		d.Settle(Verdict(nil))
	}
	y.held = nil
}

type toyHandler struct {
	*toy
	conn *Conn
}

func (h toyHandler) admit() {
	if h.successor == nil {
		if h.conn.budget == nil {
			h.conn.Authenticated(&h.budget)
		}
	} else if socket, err := net.Dial("tcp", h.successor.address); err == nil {
		h.conn.HandOver(socket)
	}
}

func (h toyHandler) Authenticate(mechanism string, response []byte, _ string) error {
	if mechanism == "PLAIN" {
		if string(response) != "\x00user\x00secret" {
			return Errorf(UnauthorizedAccess, "wrong password")
		}
		h.admit()
	}
	return nil
}

func (toyHandler) Open(string) error { return nil }

func (h toyHandler) Attach(l *Link) {
	l.OnDetach(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.detached++
	})
	if l.Address == "login" {
		h.admit()
	}
	switch {
	case l.Address == "missing":
		l.Close(Errorf(NotFound, "no such queue"))
	case l.Address == "never":
	case l.Inbound:
		l.Receive(Terms{MaxMessageSize: toyMaxMessage}, func(t *Transfer) { h.take(l, t) })
	default:
		feed := &toyFeed{h.toy, l}
		l.Produce(Terms{Filter: l.Filter, Properties: l.Properties}, feed)
		h.mu.Lock()
		h.feeds = append(h.feeds, feed)
		h.mu.Unlock()
	}
}

func (y *toy) take(l *Link, t *Transfer) {
	y.mu.Lock()
	defer y.mu.Unlock()
	var m Message
	switch err := m.Parse(t.Payload); {
	case err != nil, l.Address == "reject":
		t.Delivery.Settle(Verdict(Errorf(NotAllowed, "not this one")))
	case l.Address == "hold":
		y.held = append(y.held, t.Delivery)
	default:
		y.queue = append(y.queue, append([]byte(nil), t.Payload...))
		t.Delivery.Settle(Verdict(nil))
		for _, feed := range y.feeds {
			feed.send()
		}
	}
}

type toyFeed struct {
	*toy
	link *Link
}

func (f *toyFeed) Ready() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.send()
}

func (f *toyFeed) send() {
	credit, drain := f.link.Credit()
	for ; credit > 0 && len(f.queue) > 0; credit, drain = f.link.Credit() {
		payload := f.queue[0]
		f.queue = f.queue[1:]
		f.link.Send(Tag{1}, payload[:len(payload)/3], payload[len(payload)/3:])
	}
	if drain {
		f.link.Drained()
	}
}

func (f *toyFeed) Disposition(sent Sent, state *State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outcomes = append(f.outcomes, state.Outcome)
	if state.Error != nil {
		sent.Settle(Verdict(Errorf(NotAllowed, "%s", state.Error.Info.Get("why").Text())))
	} else {
		sent.Settle(Verdict(nil))
	}
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (y *toy) dial(t *testing.T, options goamqp.ConnOptions) (*goamqp.Conn, *goamqp.Session) {
	t.Helper()
	if options.SASLType == nil {
		options.SASLType = goamqp.SASLTypePlain("user", "secret")
	}
	conn := must(goamqp.Dial(testContext(t), "amqp://"+y.address, &options))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn, must(conn.NewSession(testContext(t), nil))(t)
}
