package relay_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/tunnelload/load"
)

func TestEveryCheckOnBothCarriers(t *testing.T) {
	for transport, carrier := range map[string]string{"auto": "spliced", "websocket": "websocket"} {
		t.Run(carrier, func(t *testing.T) {
			node := testbed.StartNode(t)
			tn := startTunnel(node.Operator, node.Operator, "a/b", loadBackend(t), "--transport", transport)
			if tn.carrier != carrier {
				t.Fatalf("the carrier is %s", tn.carrier)
			}
			for _, check := range load.Checks(tn.connect.Address, testbed.Patience) {
				if err := check.Run(); err != nil {
					t.Errorf("%s: %v", check.Name, err)
				}
			}
		})
	}
}

func TestLateReplyAfterHalfClose(t *testing.T) {
	t.Parallel()
	data := make([]byte, 1<<20)
	_, _ = rand.Read(data)
	want := sha256.Sum256(data)
	ask := func(conn *net.TCPConn) {
		_, _ = conn.Write(data)
		conn.CloseWrite()
		if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, want[:]) {
			t.Errorf("the reply was %x, %v", got, err)
		}
	}
	answer := func(conn *net.TCPConn) {
		got, _ := io.ReadAll(conn)
		time.Sleep(2 * time.Second)
		_, _ = conn.Write(new(sha256.Sum256(got))[:])
		conn.Close()
	}
	node := testbed.StartNode(t)
	ask(dial(t, startTunnel(node.Operator, node.Operator, "answers", serve(t, answer)).connect.Address))
	asked := make(chan struct{})
	answer(dial(t, startTunnel(node.Operator, node.Operator, "asks", serve(t, func(conn *net.TCPConn) {
		defer close(asked)
		ask(conn)
	})).connect.Address))
	<-asked
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	closed := testbed.FreeAddress(t)
	tn := startTunnel(node.Operator, node.Operator, "office/db", closed)
	expectRefused(t, tn.connect.Address)
	tn.expose.AwaitLog(closed)
	tn.connect.AwaitLog("cannot connect to its target")
	if strings.Contains(tn.connect.Log(), closed) {
		t.Error("the consumer learnt the target's address")
	}
	node.Operator.Try("connect", "office/db", "-").Expect(t, 1, "cannot connect to its target")
	node.Operator.Try("connect", "office/typo", "-").Expect(t, 1, "no listener at /office/typo")

	early := node.Operator.Serve("connect", "office/later")
	expectRefused(t, early.Address)
	early.AwaitLog("no listener at /office/later")
	node.Operator.Serve("expose", "office/later", echoBackend(t))
	open(t, early.Address)
}

func TestUnixSocketsAtBothEnds(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "hw") // a socket's path must be short
	assert.OK(t, err)
	defer os.RemoveAll(dir)
	backend, err := net.Listen("unix", filepath.Join(dir, "target"))
	assert.OK(t, err)
	testbed.ServeOn(t, backend, echo)
	node, entrance := testbed.StartNode(t), filepath.Join(dir, "entrance")
	node.Operator.Serve("expose", "sock", "unix://"+backend.Addr().String())
	node.Operator.Serve("connect", "sock", "unix://"+entrance).Kill() // and leaves its socket behind
	node.Operator.Serve("connect", "sock", "unix://"+entrance)

	if info, err := os.Stat(entrance); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is open to others: %v, %v", info.Mode(), err)
	}
	conn, err := net.Dial("unix", entrance)
	assert.OK(t, err)
	defer conn.Close()
	_, _ = io.WriteString(conn, "hello")
	assert.OK(t, socket.CloseWrite(conn))
	if got, err := io.ReadAll(conn); string(got) != "hello" || err != nil {
		t.Errorf("%q, %v", got, err)
	}
}

func TestStandardInputAndOutput(t *testing.T) {
	t.Parallel()
	node, input := testbed.StartNode(t), strings.Repeat("0123456789\x00\r\n", 300_000)
	node.Operator.Serve("expose", "echo", echoBackend(t))
	if got := node.Operator.WithInput(input).Run("connect", "echo", "-", "--json"); got != input {
		t.Errorf("got %d bytes of %d", len(got), len(input))
	}

	received := make(chan int64, 1)
	node.Operator.Serve("expose", "sink", serve(t, func(conn *net.TCPConn) {
		conn.CloseWrite()
		n, _ := io.Copy(io.Discard, conn)
		received <- n
	}))
	if node.Operator.WithInput(input).Run("connect", "sink", "-"); <-received != int64(len(input)) {
		t.Error("input was lost after the target had half closed")
	}

	node.Operator.Serve("expose", "cut", serve(t, func(conn *net.TCPConn) {
		_, _ = io.CopyN(io.Discard, conn, 1)
		conn.SetLinger(0)
	}))
	node.Operator.WithInput("x").Try("connect", "cut", "-").Expect(t, 1, "reset")
}

func source(sent *atomic.Int64) func(*net.TCPConn) {
	chunk := make([]byte, 64<<10)
	return func(conn *net.TCPConn) {
		// Small, so that a thousand of these do not fill the kernel's memory for sockets.
		_ = conn.SetWriteBuffer(len(chunk))
		for {
			n, err := conn.Write(chunk)
			if sent.Add(int64(n)); err != nil {
				return
			}
		}
	}
}

func TestThousandStalledStreams(t *testing.T) {
	var sent atomic.Int64
	node := testbed.StartNode(t)
	tn := startTunnel(node.Operator, node.Operator, "media", serve(t, source(&sent)))
	for range 1000 {
		greeting(t, dial(t, tn.connect.Address))
	}
	testbed.Eventually(t, "the source is blocked", func() bool {
		before := sent.Load()
		time.Sleep(500 * time.Millisecond)
		return sent.Load() == before
	})
	if _, err := io.CopyN(io.Discard, dial(t, tn.connect.Address), 256<<20); err != nil {
		t.Errorf("another stream on the same link: %v", err)
	}
	for _, agent := range []testbed.Service{tn.expose, tn.connect} {
		peak := agent.Memory("VmHWM")
		if t.Logf("%s: %d MB, with %d MB sent", agent, peak/1e6, sent.Load()/1e6); peak > 512e6 {
			t.Fail()
		}
	}
}

func TestAbortedDownloadsLeaveNothingBehind(t *testing.T) {
	var sent atomic.Int64
	node := testbed.StartNode(t)
	tn := startTunnel(node.Operator, node.Operator, "media", serve(t, source(&sent)))
	agents, baseline := []testbed.Service{tn.expose, tn.connect}, []int{tn.expose.Descriptors(), tn.connect.Descriptors()}
	for range 500 {
		conn := dial(t, tn.connect.Address)
		_, err := io.CopyN(io.Discard, conn, 200<<10)
		assert.OK(t, err)
		conn.Close()
	}
	for i, agent := range agents {
		testbed.Eventually(t, "the descriptors are back at their baseline", func() bool { return agent.Descriptors() <= baseline[i] })
		if size := agent.Memory("VmRSS"); size > 150e6 {
			t.Errorf("%s holds %d MB", agent, size/1e6)
		}
	}
	_, err := io.CopyN(io.Discard, dial(t, tn.connect.Address), 64<<20)
	assert.OK(t, err)
}

func TestNoPayloadPassesTheNodeInTheClear(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"auto", "websocket"} {
		// Without TLS to the node, the wiretap sees all that the node does.
		node := testbed.StartNode(t)
		tap := testbed.StartForwarder(t, "127.0.0.1:0", node.Address)
		tap.Record()
		user := node.Operator.Via(tap.Address)
		user = user.With("HALFWAY_CONNECTION_STRING=" + user.ConnectionString() + ";UseDevelopmentEmulator=true")
		conn := dial(t, startTunnel(user, user, "private/path", echoBackend(t), "--transport", transport).connect.Address)

		payload := []byte(strings.Repeat("TOP-SECRET-", 5000))
		_, _ = conn.Write(payload)
		_, err := io.ReadFull(conn, make([]byte, len(payload)))
		assert.OK(t, err)
		seen := tap.Recorded()
		if len(seen) < 4*len(payload) || !bytes.Contains(seen, []byte(`"type":"offer"`)) {
			t.Errorf("%s: the wiretap missed the traffic: %d bytes", transport, len(seen))
		}
		if bytes.Contains(seen, []byte("SECRET")) {
			t.Errorf("%s: the payload passed the node in the clear", transport)
		}
	}
}
