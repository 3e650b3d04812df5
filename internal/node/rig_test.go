package node

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc/test/bufconn"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
	"example.com/halfway/rendezvous"
)

// rig is the relay's half of a node, with its connections in memory and a fake clock, so
// that limits are tried at their real figures.
type rig struct {
	*Node
	t         *testing.T
	namespace string
	key       keys.Key
	token     string
}

func onFakeClock(t *testing.T, test func(rig)) {
	// yamux keeps timers in a global pool, which two collections empty.
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t.Context(), Config{
			Listen: []string{"127.0.0.1:443"}, DataDir: t.TempDir(), Log: slog.New(slog.DiscardHandler),
			Public: PublicConfig{MaxCallers: DefaultMaxCallers, StallTimeout: DefaultStallTimeout, IdleTimeout: DefaultIdleTimeout},
		})
		address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 443}
		n.listeners, n.admin, n.hosts = []net.Listener{port.NewHandoff(address)}, port.NewHandoff(address), []host{{"localhost", 443}}
		n.store = directorytest.Store(t)
		t.Cleanup(n.Shutdown)
		for _, step := range []func(context.Context) error{
			n.openDirectory, n.wireWatch, n.wireIdentity, n.wireNative, n.wireCluster,
			n.wireRelay, n.wirePublic, n.wireOneWay, n.wireHybrid, n.wireBackup, n.wireConsole, n.servePort, n.serveAdmin,
		} {
			assert.OK(t, step(t.Context()))
		}
		test(rig{Node: n, t: t}.as(names.DefaultNamespace, *n.keys.Own(keys.OperatorKeyName)))
	})
}

func (r rig) as(namespace string, key keys.Key) rig {
	r.namespace, r.key = namespace, key
	r.token = r.sign(sas.HolderAudience, 24*time.Hour)
	return r
}

func (r rig) sign(path string, life time.Duration) string {
	return sas.Sign("sb://localhost/"+path, keys.QualifiedName(r.namespace, r.key.Name), r.key.Secrets[0].Value, time.Now().Add(life))
}

func (r rig) grant() keys.Grant { return assert.Must(r.keys.Verify(r.t.Context(), "", r.token))(r.t) }

func (r rig) tenant(name string) rig {
	_, key, err := r.keys.CreateNamespace(r.t.Context(), r.grant(), keys.Namespace{Name: name})
	assert.OK(r.t, err)
	return r.as(name, key)
}

type arrived struct {
	net.Conn
	from netip.Addr
}

func (a arrived) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(netip.AddrPortFrom(a.from, 1)) }

func (r rig) dialFrom(from string, to net.Listener) net.Conn {
	ends := bufconn.Listen(1 << 10)
	go func() {
		conn, _ := ends.Accept() // it fails only once closed
		to.(*port.Handoff).Give(arrived{conn, netip.MustParseAddr(from)})
	}()
	conn := assert.Must(ends.Dial())(r.t)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r rig) dial() net.Conn { return r.dialFrom("127.0.0.1", r.listeners[0]) }

// say returns a new connection on which text has been sent.
func (r rig) say(text string) net.Conn {
	conn := r.dial()
	_, _ = io.WriteString(conn, text) // the node may have heard enough
	return conn
}

// begin sends a request's head, with the key.
func (r rig) begin(line string, header ...string) net.Conn {
	return r.say(line + " HTTP/1.1\r\nHost: localhost\r\n" + strings.Join(append(header, "Authorization: "+r.token), "\r\n") + "\r\n\r\n")
}

// statusOn waits for a response. It is 0 if the connection ends first.
func statusOn(conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // the test closes the connection
	if err != nil {
		return 0
	}
	return response.StatusCode
}

func awaitEnd(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// quiet reports whether the node has neither said anything on conn, nor closed it.
func quiet(conn net.Conn) bool {
	_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond))
	defer conn.SetReadDeadline(time.Time{})
	_, err := conn.Read(make([]byte, 1))
	timeout, ok := err.(net.Error) //nolint:errorlint // it comes bare
	return ok && timeout.Timeout()
}

// call makes a request that needs no connection.
func (r rig) call(line, body string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(line, " ")
	request, answer := httptest.NewRequestWithContext(r.t.Context(), method, target, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", r.token)
	r.serveHTTP(answer, request)
	return answer
}

func (r rig) webSocket(target string, header ...string) (*websocket.Conn, error) {
	dialer := websocket.Dialer{NetDial: func(string, string) (net.Conn, error) { return r.dial(), nil }}
	ws, response, err := dialer.Dial("ws://localhost"+target, http.Header{"Authorization": {r.token}, "Padding": header, "User-Agent": {"test"}}) //nolint:bodyclose // it is in memory
	if err != nil && response != nil {
		err = fmt.Errorf("%d", response.StatusCode)
	}
	return ws, err
}

// control is an agent's control channel.
type control struct {
	*websocket.Conn
	t *testing.T
}

func (r rig) control() control { return control{assert.Must(r.webSocket(wire.ControlPath))(r.t), r.t} }

func (c control) send(m wire.Message) { _ = c.WriteMessage(websocket.TextMessage, m.Encode()) } // next notices

// next returns the next message of that type, or a goodbye.
func (c control) next(want wire.MessageType) (m wire.Message) {
	c.SetReadLimit(wire.MaxMessage)
	for m.Type != want && m.Type != wire.TypeGoodbye {
		m = wire.Message{}
		assert.OK(c.t, c.ReadJSON(&m))
	}
	return m
}

func (c control) ask(m wire.Message) wire.Message {
	c.send(m)
	return c.next(wire.TypeReply)
}

// holder is a listener within the node. Without an Acceptor it meets nobody.
type holder struct{ *agent.Acceptor }

func (h holder) Offer(_ string, offer rendezvous.Offer) {
	if h.Acceptor != nil {
		h.Acceptor.Offer(offer.Ticket, offer.Peer)
	}
}
func (holder) Probe(context.Context) bool { return true }
func (holder) Dropped(string)             {}

func (r rig) tryListen(path, instance string, want wire.Listen, handle agent.Handler) (*rendezvous.Registration, error) {
	request := rendezvous.Request{Listen: want, Grant: r.grant(), Path: names.MustParse(path), Instance: instance, Holder: holder{}}
	if handle != nil {
		end := agent.End{Exchange: r.relay.rendezvous.Exchange(r.namespace), Identity: relay.NewIdentity(), Budget: new(relay.Budget), Log: r.log}
		acceptor := agent.NewAcceptor(end, request.Path, handle)
		request.Fingerprint, request.Holder = end.Identity.Fingerprint(), holder{acceptor}
		r.t.Cleanup(func() { acceptor.Shutdown(r.t.Context()) })
	}
	return r.relay.rendezvous.Listen(r.t.Context(), request)
}

func (r rig) listen(path string, kind wire.Kind, handle agent.Handler) *rendezvous.Registration {
	return assert.Must(r.tryListen(path, "only", wire.Listen{Kind: kind}, handle))(r.t)
}

// azureListener passes on what the node tells it, and answers only pings.
func (r rig) azureListener(path string) (*websocket.Conn, <-chan []byte) {
	ws, told := assert.Must(r.webSocket("/$hc/"+path+"?sb-hc-action=listen&sb-hc-serves=both"))(r.t), make(chan []byte, 1)
	go func() {
		defer close(told)
		for _, message, err := ws.ReadMessage(); err == nil; _, message, err = ws.ReadMessage() {
			select {
			case told <- message:
			default:
			}
		}
	}()
	return ws, told
}
