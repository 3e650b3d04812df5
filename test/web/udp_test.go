package web

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	listener "example.com/halfway/listener-agent"
)

func echoDatagrams(conn net.PacketConn) {
	for b := make([]byte, 1<<16); ; {
		n, from, err := conn.ReadFrom(b)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(b[:n], from)
	}
}

func startUDPEcho(t *testing.T) string {
	conn := assert.Must(net.ListenPacket("udp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = conn.Close() })
	go echoDatagrams(conn)
	return "udp://" + conn.LocalAddr().String()
}

// ask sends a datagram and returns the answer.
func ask(t *testing.T, conn net.Conn, question string) string {
	t.Helper()
	assert.Must(conn.Write([]byte(question)))(t)
	b := make([]byte, 1<<16)
	_ = conn.SetReadDeadline(time.Now().Add(testbed.Patience))
	return string(b[:assert.Must(conn.Read(b))(t)])
}

func checkSizes(t *testing.T, conn net.Conn) {
	t.Helper()
	for _, size := range []int{1, 0, 1400, 9000, 65_507} {
		datagram := strings.Repeat("x", size)
		assert.Equal(t, fmt.Sprint(size, " bytes"), ask(t, conn, datagram), datagram)
	}
}

func TestManyFlows(t *testing.T) {
	t.Parallel()
	node, _ := startPortNode(t, 1)
	expose := node.Operator.Serve("expose", "echo", startUDPEcho(t), "--public")
	connect := node.Operator.Serve("connect", "echo") // UDP, since the listener is
	for _, address := range []string{expose.Address, connect.Address} {
		flows := make([]net.Conn, 500)
		for round := range 2 {
			for i := range flows {
				if round == 0 {
					flows[i] = dialFrom(t, "127.0.0.1", "udp", address).Conn
				}
				tag := fmt.Sprint("flow ", i, " round ", round)
				assert.Equal(t, "the answer", ask(t, flows[i], tag), tag)
			}
		}
		checkSizes(t, flows[0])
	}
	assert.Equal(t, "the node's flows", metric(node, "halfway_public_flows"), "500")
	refused(t, node.Operator, 2, "give just a port", "connect", "echo", "tcp://127.0.0.1:0")

	began := time.Now()
	if assert.Equal(t, "the exit status", expose.Stop(), 0); time.Since(began) > 9*time.Second {
		t.Error("the drain waited for the flows")
	}
	testbed.Eventually(t, "the flows are gone", func() bool { return metric(node, "halfway_public_flows") == "0" })
}

func TestUDPAnswersFromTheAddressThatWasCalled(t *testing.T) {
	t.Parallel()
	node, ports := startPortNode(t, 1, "--listen", fmt.Sprint(":", testbed.FreePorts(t, 2)))
	node.Operator.Serve("expose", "echo", startUDPEcho(t), "--public", "--proxy-protocol", "v2", "--allow-ip", "127.0.0.2")
	stranger := dialFrom(t, "127.0.0.3", "udp", "127.0.0.5:"+ports[0]).send("unheard")
	conn := dialFrom(t, "127.0.0.2", "udp", "127.0.0.5:"+ports[0])
	for range 2 {
		answer := ask(t, conn.Conn, "hello")
		assert.Contains(t, answer, "QUIT\n\x21\x12\x00\x0c\x7f\x00\x00\x02\x7f\x00\x00\x05")
		assert.Equal(t, "the payload", answer[28:], "hello")
	}
	const largest = 65_507 - 28 // with its header
	conn.send(strings.Repeat("x", largest+1))
	assert.Equal(t, "what follows a datagram that is too large", ask(t, conn.Conn, "next")[28:], "next")
	assert.Equal(t, "the largest", len(ask(t, conn.Conn, strings.Repeat("x", largest))), 65_507)
	assert.Equal(t, "flows, with none for "+stranger.LocalAddr().String(), metric(node, "halfway_public_flows"), "1")
}

func TestDatagramsInGo(t *testing.T) {
	t.Parallel()
	node, _ := startPortNode(t, 1)
	credentials := node.Credentials(node.Operator)
	server := assert.Must(listener.ListenPacket(t.Context(), credentials, "echo", listener.Public()))(t)
	_ = server.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, _, err := server.ReadFrom(nil); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline: %v", err)
	}
	_ = server.SetReadDeadline(time.Time{})
	go echoDatagrams(server)
	c := assert.Must(client.New(credentials))(t)
	defer c.Close()
	conn := assert.Must(c.DialContext(t.Context(), "udp", "echo:53"))(t)
	defer conn.Close()
	checkSizes(t, conn)
	checkSizes(t, dialFrom(t, "127.0.0.1", "udp", server.PublicPort()).Conn)

	if _, err := c.Dial(t.Context(), "echo"); err == nil || !strings.Contains(err.Error(), "over UDP") {
		t.Errorf("a stream to a UDP endpoint: %v", err)
	}
	node.Operator.Serve("expose", "stream", startRawTarget(t, echo))
	if _, err := c.DialPacket(t.Context(), "stream"); err == nil || !strings.Contains(err.Error(), "over TCP") {
		t.Errorf("datagrams to a TCP endpoint: %v", err)
	}
	node.Operator.Serve("expose", "down", "udp://"+testbed.FreeAddress(t))
	down := assert.Must(c.DialPacket(t.Context(), "down"))(t)
	defer down.Close()
	assert.Must(down.Write([]byte("anyone?")))(t)
	if _, err := down.Read(nil); !errors.Is(err, client.ErrTargetRefused) {
		t.Errorf("a closed port: %v", err)
	}

	_ = server.Close()
	if _, err := conn.Read(nil); err == nil || os.IsTimeout(err) {
		t.Errorf("a flow outlived its listener: %v", err)
	}
}
