package relay_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/wire"
	listener "example.com/halfway/listener-agent"
	"example.com/halfway/test/tools/tunnelload/load"
)

// hold keeps verified echoes going. Each call of the result waits for more of them.
func hold(t *testing.T, address string) (progress func(), longestStall func() time.Duration) {
	ctx, cancel := context.WithCancel(t.Context())
	holding, err := load.Hold(ctx, address, testbed.Patience, 5*time.Millisecond)
	assert.OK(t, err)
	progress = func() {
		t.Helper()
		before := holding.Verified()
		testbed.Eventually(t, "more bytes are verified", func() bool { return holding.Verified() > before+1<<20 })
	}
	progress()
	return progress, func() time.Duration {
		t.Helper()
		cancel()
		stall, err := holding.Wait()
		assert.OK(t, err)
		return stall
	}
}

func TestConnectionsSurviveKillingTheNode(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"auto", "websocket"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			node := testbed.StartNode(t)
			tn := startTunnel(node.Operator, node.Operator, "a/b", loadBackend(t), "--transport", transport)
			progress, longestStall := hold(t, tn.connect.Address)
			var outage time.Duration
			for _, down := range []time.Duration{0, 3 * time.Second, 0} {
				killed := time.Now()
				node.Kill()
				time.Sleep(down)
				node.Restart()
				outage = max(outage, time.Since(killed))
				progress()
			}
			if stall := longestStall(); stall > outage+3*time.Second {
				t.Errorf("a stall of %s for an outage of %s", stall, outage)
			}
			hold(t, tn.connect.Address)
		})
	}
}

func TestAgentsWaitForTheNode(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	node.Kill()
	expose, connect := node.Operator.Start("expose", "a", echoBackend(t)), node.Operator.Start("connect", "a")
	stopped := node.Operator.Start("expose", "b", "1")
	for _, agent := range []*testbed.Process{expose, connect, stopped} {
		agent.AwaitLog("out of reach")
	}
	if status := stopped.Stop(); status != 0 || expose.Output() != "" {
		t.Errorf("exit status %d; output %q", status, expose.Output())
	}
	node.Restart()
	expose.Event("ready")
	open(t, connect.Event("ready")["address"])
}

func TestSilentlyDiscardedConnectionsAreReplaced(t *testing.T) {
	t.Parallel()
	for name, busy := range map[string]bool{"idle": false, "in mid-write": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := testbed.StartNode(t)
			box := testbed.StartForwarder(t, "127.0.0.1:0", node.Address)
			user := node.Operator.Via(box.Address)
			tn := startTunnel(user, user, "a", echoBackend(t))
			conn := open(t, tn.connect.Address)
			box.Silence()
			within(t, wire.Silence+5*time.Second, "noticing", func() {
				if busy {
					assert.OK(t, tryEcho(conn))
				}
				tn.expose.AwaitLog("connected to the node")
				tn.connect.AwaitLog("connected to the node")
				assert.OK(t, tryEcho(conn))
			})
		})
	}
}

func TestHeartbeatsKeepIdleConnectionsOpen(t *testing.T) {
	t.Parallel()
	const forgetsAfter = wire.Heartbeat + 4*time.Second
	node := testbed.StartNode(t)
	box := testbed.StartForwarder(t, "127.0.0.1:0", node.Address)
	box.SilenceIdle(forgetsAfter)
	user := node.Operator.Via(box.Address)
	tn := startTunnel(user, user, "a", echoBackend(t))
	conn, connections := open(t, tn.connect.Address), box.Accepted()
	time.Sleep(2 * forgetsAfter)
	assert.OK(t, tryEcho(conn))
	open(t, tn.connect.Address)
	if box.Accepted() != connections || !strings.Contains(node.Operator.Run("ls"), "listeners: 1") {
		t.Errorf("the agents had to dial %d more times", box.Accepted()-connections)
	}
}

func TestRestartedListenerGetsItsNameBack(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	box := testbed.StartForwarder(t, "127.0.0.1:0", node.Address)
	owner, rival := node.Operator.Key("owner", "listen", "/"), node.Operator.Key("rival", "listen", "/")
	tn := startTunnel(owner.Via(box.Address), node.Operator, "a", namedBackend(t, '1'))
	owner.Try("expose", "a", "1").Expect(t, 1, "already has a listener", "--shared")

	box.Silence()
	tn.expose.Kill()
	rival.Try("expose", "a", "1").Expect(t, 1, "already has a listener")
	var second testbed.Service
	within(t, 5*time.Second, "serving again", func() {
		second = owner.Serve("expose", "a", namedBackend(t, '2'))
		testbed.Eventually(t, "the new listener serves", func() bool {
			conn := dial(t, tn.connect.Address)
			conn.SetDeadline(time.Now().Add(time.Second))
			name, _ := io.ReadAll(io.LimitReader(conn, 1))
			return string(name) == "2"
		})
	})

	second.Kill()
	node.Restart()
	rival.Try("expose", "a", "1").Expect(t, 1, `reserved for key "owner"`)
	if listing := node.Operator.Run("ls"); listing != "" {
		t.Errorf("a reserved name is listed: %s", listing)
	}
	owner.Serve("expose", "a", "1").Stop()
	rival.Serve("expose", "a", "1")
}

func TestLinksEndAfterTheOfflineGrace(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	tn := startTunnel(node.Operator, node.Operator, "a", echoBackend(t), "--offline-grace", "1s")
	conn := open(t, tn.connect.Address)
	node.Kill()
	within(t, 10*time.Second, "the reset", func() { expectReset(t, conn) })
	tn.connect.AwaitLog("--offline-grace")
	node.Restart()
	testbed.Eventually(t, "the tunnel works again", func() bool { return tryEcho(dial(t, tn.connect.Address)) == nil })
}

func TestNodeDrains(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t, "--drain-timeout", "5m")
	tn := startTunnel(node.Operator, node.Operator, "a", echoBackend(t))
	conn := open(t, tn.connect.Address)
	node.Signal(syscall.SIGTERM)
	tn.connect.AwaitLog("shutting down")
	assert.OK(t, tryEcho(conn))
	conn.Close()
	if status := node.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

// This one replaces the process's resolver, so it does not run beside the others.
func TestEachRedialResolvesAgain(t *testing.T) {
	var lastByte atomic.Uint32
	lastByte.Store(1)
	dns, err := net.ListenPacket("udp", "127.0.0.1:0")
	assert.OK(t, err)
	defer dns.Close()
	go func() {
		for buffer := make([]byte, 1500); ; {
			n, from, err := dns.ReadFrom(buffer)
			var m dnsmessage.Message
			if err != nil || m.Unpack(buffer[:n]) != nil {
				return
			}
			if m.Response, m.RecursionAvailable = true, true; m.Questions[0].Type == dnsmessage.TypeA {
				header := dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET, TTL: 3600}
				m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, byte(lastByte.Load())}}}}
			}
			answer, _ := m.Pack()
			_, _ = dns.WriteTo(answer, from)
		}
	}()
	defer func(system *net.Resolver) { net.DefaultResolver = system }(net.DefaultResolver)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.DialUDP("udp", nil, dns.LocalAddr().(*net.UDPAddr))
	}}
	t.Setenv("NO_PROXY", "*")

	node := testbed.StartNode(t, "--host", "relay.test")
	c := node.Credentials(node.Operator)
	endpoint, err := listener.Expose(t.Context(), c, "a", echoBackend(t), listener.NoDirect())
	assert.OK(t, err)
	defer endpoint.Shutdown(t.Context())
	consumer, err := client.New(c, client.NoDirect())
	assert.OK(t, err)
	defer consumer.Close()
	conn, err := consumer.Dial(t.Context(), "a")
	assert.OK(t, err)
	defer conn.Close()
	assert.OK(t, tryEcho(conn))

	node.Kill()
	lastByte.Store(2)
	testbed.StartNode(t, "--host", "relay.test", "--data", node.DataDir, "--listen", strings.Replace(node.Address, "127.0.0.1", "127.0.0.2", 1))
	assert.OK(t, tryEcho(conn))
}

// The offer to resume is lost with the first listener, whose successor ends the wait.
func TestAnOfferToAReplacedListenerIsNotWaitedOut(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	listeners, consumers := testbed.StartForwarder(t, "127.0.0.1:0", node.Address), testbed.StartForwarder(t, "127.0.0.1:0", node.Address)
	target := echoBackend(t)
	tn := startTunnel(node.Operator.Via(listeners.Address), node.Operator.Via(consumers.Address), "a", target)
	conn, dialled := open(t, tn.connect.Address), consumers.Accepted()
	listeners.Silence()
	tn.expose.Kill()
	consumers.Cut()
	testbed.Eventually(t, "the consumer has a ticket", func() bool { return consumers.Accepted() >= dialled+2 })
	node.Operator.Serve("expose", "a", target)
	within(t, 5*time.Second, "the reset", func() { expectReset(t, conn) })
}
