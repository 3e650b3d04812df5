package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// emptyNode has no listeners, and joins no carrier.
type emptyNode struct {
	Exchange
	redeeming atomic.Int64
}

func (*emptyNode) Resolve(context.Context, names.Path) (wire.Endpoint, <-chan struct{}, error) {
	return wire.Endpoint{}, nil, nil
}

func (e *emptyNode) Redeem(ctx context.Context, _ wire.Ticket, _ bool) (net.Conn, relay.Route, error) {
	e.redeeming.Add(1)
	<-ctx.Done()
	return nil, relay.RouteNone, ctx.Err()
}

func (*emptyNode) Guard(*relay.Link, string, time.Duration) func() { return func() {} }

func endAt(node *emptyNode) End {
	return End{Exchange: node, Budget: new(relay.Budget), Log: slog.New(slog.DiscardHandler)}
}

func TestNamesOfAConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewConsumer(endAt(new(emptyNode)), nil)
		defer c.Close(t.Context())
		use := func(i int) error {
			_, release, err := c.Hold(names.MustParse(fmt.Sprint(i)))
			if err == nil {
				release()
			}
			return err
		}
		for i := range 20_000 {
			assert.OK(t, use(i))
		}
		assert.Equal(t, "one more", fault.CodeOf(use(-1)), fault.Busy)
		assert.OK(t, use(0))
		time.Sleep(2*time.Minute + time.Second)
		assert.OK(t, use(-1))
	})
}

func TestLinksAndHandshakesOfAListener(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := new(emptyNode)
		a := NewAcceptor(endAt(node), names.Path{}, nil)
		defer a.Shutdown(t.Context())
		for range 1024 + 1 {
			a.Offer(wire.Ticket{}, wire.Peer{})
		}
		synctest.Wait()
		assert.Equal(t, "handshakes", node.redeeming.Load(), 1024)

		var last relay.Hello
		for range 10_000 {
			last = relay.Hello{Link: relay.NewLinkID()}
			assert.Must(a.linkFor(last, wire.Peer{}))(t)
		}
		_, err := a.linkFor(relay.Hello{Link: relay.NewLinkID()}, wire.Peer{})
		assert.Equal(t, "one more", fault.CodeOf(err), fault.Busy)
		last.Resume = true
		assert.Equal(t, "one of them resumes", assert.Must(a.linkFor(last, wire.Peer{}))(t) != nil, true)
	})
}

// saying is a node that sends text, and then neither speaks nor answers pings.
func saying(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if ws, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			defer ws.Close()
			ws.SetPingHandler(func(string) error { return nil })
			_ = ws.WriteMessage(websocket.TextMessage, []byte(text)) // the agent may have had enough
			_, _, _ = ws.ReadMessage()
		}
	}
}

func TestAMessageFromANodeIsBounded(t *testing.T) {
	welcome := string(wire.Message{Type: wire.TypeWelcome, Welcome: &wire.Welcome{}}.Encode())
	for size, want := range map[int]error{1 << 20: nil, 1<<20 + 1: websocket.ErrReadLimit} {
		server := httptest.NewServer(saying(strings.Repeat(" ", size-len(welcome)) + welcome))
		t.Cleanup(server.Close)
		node := assert.Must(dial.New(credentials.Credentials{
			Secret: "Endpoint=sb://" + server.Listener.Addr().String() + ";SharedAccessKeyName=k;SharedAccessKey=s;UseDevelopmentEmulator=true",
		}))(t)
		if _, err := openChannel(t.Context(), node, node.Address()); !errors.Is(err, want) {
			t.Errorf("a message of %d bytes: %v", size, err)
		}
	}
}

func TestASilentNodeIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		door := port.NewHandoff(far.LocalAddr())
		defer door.Close()
		go func() { _ = http.Serve(door, saying(string(wire.Message{}.Encode()))) }() // it returns when closed
		door.Give(far)
		ws, _, err := (&websocket.Dialer{NetDial: func(string, string) (net.Conn, error) { return near, nil }}).Dial("ws://node", nil) //nolint:bodyclose // it is in memory
		assert.OK(t, err)
		c, began := &channel{ws: ws}, time.Now()
		c.ctx, c.cancel = context.WithCancelCause(t.Context())
		_, err = c.serve(func(wire.Message) {})
		assert.Equal(t, "the failure", fault.CodeOf(err), fault.Unavailable)
		assert.Equal(t, "the wait", time.Since(began), 20*time.Second)
	})
}
