package limits_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/wire"
	listener "example.com/halfway/listener-agent"
)

// relayTenants is tenants on a node with public ports. The tests that use it hold
// thousands of descriptors, so they do not run beside others.
func relayTenants(t *testing.T, flags ...string) (greedy, neighbour user) {
	const ports = 24
	first := testbed.FreePorts(t, ports)
	node := testbed.StartNode(t, append(flags, "--public-ports", fmt.Sprintf("%d-%d", first, first+ports-1))...)
	return as(node, node.Operator.Namespace("greedy")), as(node, node.Operator.Namespace("neighbour"))
}

func onLoopback(publicPort string) string {
	_, port, _ := net.SplitHostPort(publicPort)
	return net.JoinHostPort("127.0.0.1", port)
}

// echoPort returns the address of a new public port that echoes.
func (u user) echoPort(t *testing.T, path string) string {
	l := assert.Must(listener.Listen(t.Context(), u.node.Credentials(u.Client), path, listener.Public()))(t)
	testbed.ServeOn(t, l, func(conn net.Conn) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 16))
	})
	t.Cleanup(func() { l.Shutdown(ended()) })
	return onLoopback(l.PublicPort())
}

// dialFrom calls from the nth address of loopback.
func dialFrom(t *testing.T, n int, address string) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, byte(n>>8), byte(n))}}
	conn := assert.Must(dialer.Dial("tcp", address))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// exchange sends text, and returns the first read of the answer, or "".
func exchange(conn net.Conn, text string) string {
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	_, _ = io.WriteString(conn, text) // the read fails too
	answer := make([]byte, 1024)
	n, _ := conn.Read(answer)
	return string(answer[:n])
}

func TestATenantAtItsRelayBudgetsStopsOnlyItself(t *testing.T) {
	greedy, neighbour := relayTenants(t, "--max-callers", "17000")
	neighbourIsServed := func(path string) {
		t.Helper()
		assert.Equal(t, "the neighbour's echo", exchange(dialFrom(t, 0, neighbour.echoPort(t, path+"/echo")), "x"), "x")
		inbox := assert.Must(listener.OneWay(t.Context(), neighbour.node.Credentials(neighbour.Client), path+"/inbox"))(t)
		defer inbox.Shutdown(t.Context())
		assert.Equal(t, "the neighbour's post", neighbour.fetch("POST /"+path+"/inbox/messages", xs(mib)).Status, http.StatusCreated)
		assert.Equal(t, "its length", len(assert.Must(inbox.Receive(t.Context()))(t).Body), mib)
	}
	key := greedy.node.Credentials(greedy.Client)

	// A listener that never receives has up to 4 MiB waiting at the node, so it takes 64 or more.
	const inboxes = 80
	for i := range inboxes {
		defer assert.Must(listener.OneWay(t.Context(), key, fmt.Sprint("inbox", i)))(t).Shutdown(ended())
	}
	posted := 0
	for ; posted < 6*inboxes; posted++ {
		if answer := greedy.fetch(fmt.Sprintf("POST /inbox%d/messages", posted%inboxes), xs(mib)); answer.Status != http.StatusCreated {
			assert.Equal(t, "a post past the budget", answer.Status, http.StatusTooManyRequests)
			break
		}
	}
	// Besides the backlog, a message or two are on their way to each listener.
	if posted < 256 || posted == 6*inboxes {
		t.Errorf("%d MiB were taken", posted)
	}
	neighbourIsServed("backlog")

	// Two listeners, so that it is the node's budget that runs out, and not an agent's.
	ports := []string{greedy.echoPort(t, "a"), greedy.echoPort(t, "b")}
	const streams, batch = 16_384, 128
	for opened := 0; opened < streams-inboxes; { // each inbox has one
		var conns []net.Conn
		for ; len(conns) < batch && opened < streams-inboxes; opened++ {
			conns = append(conns, dialFrom(t, opened/batch, ports[opened%2]))
		}
		var echoes sync.WaitGroup
		for _, conn := range conns {
			echoes.Go(func() { assert.Equal(t, "a stream within the budget", exchange(conn, "x"), "x") })
		}
		if echoes.Wait(); t.Failed() {
			return
		}
	}
	if conn, err := net.Dial("tcp", ports[0]); err == nil {
		assert.Equal(t, "a stream past the budget", exchange(conn, "x"), "")
		_ = conn.Close()
	}
	neighbourIsServed("streams")

	control, answer, err := websocket.DefaultDialer.Dial("ws://"+greedy.node.Address+wire.ControlPath, http.Header{"Authorization": {greedy.token}})
	assert.OK(t, err)
	defer control.Close()
	defer answer.Body.Close()
	const room = 20_000 - inboxes - 2
	go func() {
		for i := range room + 1 {
			request := wire.Message{Type: wire.TypeListen, Path: names.MustParse(fmt.Sprint("l", i)), Instance: fmt.Sprint(i), Listen: &wire.Listen{Kind: wire.KindStream}}
			_ = control.WriteMessage(websocket.TextMessage, request.Encode()) // the reader notices
		}
	}()
	var refusals []fault.Code
	for range 1 + room + 1 { // the first is the welcome
		var reply wire.Message
		if assert.OK(t, control.ReadJSON(&reply)); reply.Error != nil {
			refusals = append(refusals, reply.Error.Code)
		}
	}
	assert.Same(t, "the refusals of listeners", refusals, []fault.Code{fault.Busy})
	neighbourIsServed("listeners")
	greedy.node.Kill() // which is quicker than closing each in turn
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// The neighbour's callers all come from one address, and the flood's each from their own.
func TestATenantsCallersDisplaceOnlyEachOther(t *testing.T) {
	const limit, held = 100, 20
	greedy, neighbour := relayTenants(t, "--max-callers", fmt.Sprint(limit))
	whoami := func(u user) string {
		return "HEAD /$api/whoami HTTP/1.1\r\nHost: localhost\r\nAuthorization: " + u.token + "\r\n\r\n"
	}
	greedyPort, neighbourPort := greedy.echoPort(t, "echo"), neighbour.echoPort(t, "echo")
	says := map[net.Conn]string{}
	for range held {
		says[dialFrom(t, 0, neighbourPort)], says[dialFrom(t, 0, neighbour.node.Address)] = "x", whoami(neighbour)
	}
	neighbourIsServed := func() {
		for conn, text := range says {
			if exchange(conn, text) == "" {
				t.Fatalf("the neighbour lost its connection to %s", conn.RemoteAddr())
			}
		}
	}
	neighbourIsServed()
	for address, text := range map[string]string{greedyPort: "x", greedy.node.Address: whoami(greedy)} {
		for i := range 2 * limit {
			assert.Equal(t, "a newcomer is served", exchange(dialFrom(t, 1+i, address), text) != "", true)
		}
		neighbourIsServed()
	}
	assert.Contains(t, greedy.node.Metrics(), fmt.Sprintf("halfway_public_callers %d\n", limit))
}

// flowPort returns a new public UDP port.
func (u user) flowPort(t *testing.T, path string) (address string, p *listener.PacketConn) {
	p = assert.Must(listener.ListenPacket(t.Context(), u.node.Credentials(u.Client), path, listener.Public()))(t)
	t.Cleanup(func() { p.Shutdown(ended()) })
	return onLoopback(p.PublicPort()), p
}

// answerFlows answers each datagram with its length and its flow's name.
func answerFlows(p *listener.PacketConn) {
	buffer := make([]byte, 1<<16)
	for n, from, err := p.ReadFrom(buffer); err == nil; n, from, err = p.ReadFrom(buffer) {
		_, _ = p.WriteTo(fmt.Append(nil, n, " ", from), from) // the caller notices
	}
}

func newFlow(t *testing.T, address string) net.Conn {
	conn := assert.Must(net.Dial("udp", address))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// The neighbour's one port has more flows than any of the other tenant's.
func TestATenantsFlowsDisplaceOnlyEachOther(t *testing.T) {
	const limit, held, ports = 4000, 300, 20
	greedy, neighbour := relayTenants(t)
	answering := func(u user, path string) string {
		address, p := u.flowPort(t, path)
		go answerFlows(p)
		return address
	}
	address, names := answering(neighbour, "port"), map[net.Conn]string{}
	for range held {
		flow := newFlow(t, address)
		names[flow] = exchange(flow, "x")
	}
	var addresses []string
	for i := range ports {
		addresses = append(addresses, answering(greedy, fmt.Sprint("port", i)))
	}
	for i := range limit {
		if i == limit-held {
			assert.Contains(t, greedy.node.Metrics(), "halfway_public_flows 4000\n", "halfway_public_flows_evicted_total 0\n")
		}
		assert.Equal(t, "a new flow is served", exchange(newFlow(t, addresses[i%ports]), "x") != "", true)
	}
	assert.Contains(t, greedy.node.Metrics(), "halfway_public_flows 4000\n", fmt.Sprintf("halfway_public_flows_evicted_total %d\n", held))
	for flow, name := range names {
		assert.Equal(t, "the neighbour's flow", exchange(flow, "x"), name)
	}
}

func TestATenantsStalledFlowsDropOnlyItsOwnDatagrams(t *testing.T) {
	greedy, neighbour := relayTenants(t)
	const largest = 65_507
	stalled, _ := greedy.flowPort(t, "stalled")
	live, own := greedy.flowPort(t, "live")
	other, others := neighbour.flowPort(t, "live")
	go answerFlows(own)
	go answerFlows(others)
	var flows []net.Conn
	for range 100 {
		flows = append(flows, newFlow(t, stalled))
	}
	probe, datagram := newFlow(t, live), xs(largest)
	testbed.Eventually(t, "the tenant has no room for a large datagram", func() bool {
		for _, flow := range flows {
			_, _ = io.WriteString(flow, datagram) // it may be lost
		}
		_, _ = io.WriteString(probe, datagram)
		if strings.HasPrefix(exchange(probe, "x"), "1 ") {
			return true
		}
		probe = newFlow(t, live) // the old one is still owed an answer
		return false
	})
	assert.Contains(t, exchange(newFlow(t, other), datagram), "65507 ")
}

func TestAListOfRangesTooLongToSendIsRefused(t *testing.T) {
	u, _ := tenants(t)
	ranges := slices.Repeat([]netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}, 10_000)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	_, err := listener.Listen(ctx, u.node.Credentials(u.Client), "port", listener.AllowFrom(ranges...))
	assert.Contains(t, fmt.Sprint(err), "at most 1000 ranges")
}

func TestSeriesAreSharedAmongTenants(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t, "--metrics-entities", "4") // which leaves hubs 80 series
	greedy, neighbour := as(node, node.Operator.Namespace("greedy")), as(node, node.Operator.Namespace("neighbour"))
	greedy.WithInput(`{"entities": [`+list(`{"kind": "hub", "path": "h#", "partitions": 4}`, 20)+`]}`).Run("apply", "-")
	neighbour.Run("hub", "create", "h", "--partitions", "2")
	metrics := node.Metrics()
	for series, want := range map[string]int{
		`entity_bytes{.*"greedy"`: 3, `entity_bytes{.*"neighbour"`: 1, `hub_\w+{.*"greedy"`: 6 * 12, `hub_\w+{.*"neighbour"`: 6, `namespace_hubs_omitted{.*"greedy"} 14\n`: 1,
	} {
		assert.Equal(t, series, len(regexp.MustCompile("halfway_"+series).FindAllString(metrics, -1)), want)
	}
}

func TestWhatATargetAndItsCallersMaySend(t *testing.T) {
	u, _ := tenants(t)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			panic(http.ErrAbortHandler)
		}
		size, _ := strconv.Atoi(r.URL.RawQuery)
		for i := 0; r.URL.Path == "/hints" && i < size; i++ {
			w.WriteHeader(http.StatusEarlyHints)
		}
		w.Header().Set("Padding", xs(size))
	}))
	defer target.Close()
	u.Serve("expose", "site", target.URL)
	for page, most := range map[string]int{"header": 127 * kib, "hints": 98} {
		for size, want := range map[int]int{most: http.StatusOK, most + max(most/127, 1): http.StatusBadGateway} {
			assert.Equal(t, fmt.Sprint(page, " of ", size), u.fetch(fmt.Sprint("GET /site/", page, "?", size), "").Status, want)
		}
	}
	for size, passes := range map[int]bool{4000: true, 4 * kib: false} {
		answer := exchange(dialFrom(t, 0, u.node.Address),
			"POST /site/ HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\nAuthorization: "+u.token+"\r\n\r\n0\r\nPadding: "+xs(size)+"\r\n\r\n")
		assert.Equal(t, fmt.Sprint("a trailer of ", size, " passes"), strings.HasPrefix(answer, "HTTP/1.1 200"), passes)
	}
}
