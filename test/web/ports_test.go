package web

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestPublicPortIsFaithful(t *testing.T) {
	t.Parallel()
	node, ports := startPortNode(t, 2)
	target := startRawTarget(t, func(conn *net.TCPConn) {
		hash := sha256.New()
		_, _ = io.Copy(hash, conn)
		fmt.Fprintf(conn, "%x\n", hash.Sum(nil))
	})
	address := node.Operator.Serve("expose", "hash", target, "--public", "--port", ports[0]).Address
	assert.Equal(t, "the address", address, "127.0.0.1:"+ports[0])
	data := make([]byte, 1<<20)
	rand.Read(data)
	conn := dialFrom(t, "127.0.0.1", "tcp", address).send(string(data))
	_ = conn.Conn.(*net.TCPConn).CloseWrite()
	assert.Equal(t, "the answer after a half-close", conn.line(), fmt.Sprintf("%x", sha256.Sum256(data)))
	assert.Equal(t, "the end", conn.awaitEnd("the connection"), nil)

	address = node.Operator.Serve("expose", "down", testbed.FreeAddress(t), "--public").Address
	assert.Equal(t, "the port that was left", address, "127.0.0.1:"+ports[1])
	awaitReset(t, "127.0.0.1", address)
}

// awaitReset allows for a reset that comes before the dial has returned.
func awaitReset(t *testing.T, from, address string) {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", address)
	if err == nil {
		err = wrap(t, conn).awaitEnd("the connection")
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v, want a reset", err)
	}
}

func TestPortClaims(t *testing.T) {
	t.Parallel()
	node, ports := startPortNode(t, 2)
	target, operator := startRawTarget(t, echo), node.Operator
	busy := assert.Must(net.Listen("tcp", "127.0.0.1:"+ports[1]))(t)
	defer busy.Close()
	first := operator.Serve("expose", "first", target, "--public")
	assert.Equal(t, "the free port", first.Address, "127.0.0.1:"+ports[0])
	works := func() bool {
		conn, err := net.Dial("tcp", first.Address)
		if err != nil {
			return false
		}
		fmt.Fprintln(conn, "hello")
		line, _ := wrap(t, conn).in.ReadString('\n')
		return conn.Close() == nil && line == "hello\n"
	}
	assert.Equal(t, "it works at once", works(), true)

	refused(t, operator, 1, "another endpoint has the port", "expose", "x", target, "--public", "--port", ports[0])
	refused(t, operator, 1, "cannot open the port", "expose", "x", target, "--public", "--port", ports[1])
	refused(t, operator, 1, "are taken", "expose", "x", target, "--public")
	refused(t, operator, 2, "not among the node's public ports", "expose", "x", target, "--public", "--port", "9")
	refused(t, operator, 2, "add --public", "expose", "x", target, "--port", ports[0])
	refused(t, operator, 2, "TCP or UDP target", "expose", "x", "http://"+target, "--public", "--port", ports[0])
	withoutPorts := testbed.StartNode(t).Operator
	refused(t, withoutPorts, 2, "--public-ports", "expose", "x", target, "--public", "--port", ports[0])
	refused(t, withoutPorts, 2, "--public-ports", "expose", "x", target, "--public")
	refused(t, operator, 2, "range of ports", "serve", "--public-ports", "9-1")

	node.Restart()
	testbed.Eventually(t, "the port works after a restart of the node", works)

	first.Kill()
	other := node.Operator.Key("other", "listen,publish", "/")
	refused(t, other, 1, "another endpoint has the port", "expose", "x", target, "--public", "--port", ports[0])
	first = node.Operator.Serve("expose", "first", target, "--public")
	assert.Equal(t, "it works after a restart of the listener", works(), true)

	first.Kill()
	private := node.Operator.Serve("expose", "first", target)
	assert.Equal(t, "it works for a private listener", works(), false)
	private.Stop()
	other.Serve("expose", "x", target, "--public", "--port", ports[0])
	assert.Equal(t, "it works for its next holder", works(), true)
}

func TestProxyProtocolAndAllowedAddresses(t *testing.T) {
	t.Parallel()
	node, ports := startPortNode(t, 2)
	target := startRawTarget(t, echo)
	one := node.Operator.Serve("expose", "one", target, "--public", "--port", ports[0], "--proxy-protocol", "v1", "--allow-ip", "127.0.0.2").Address
	conn := dialFrom(t, "127.0.0.2", "tcp", one)
	assert.Equal(t, "version 1", conn.line(), fmt.Sprintf("PROXY TCP4 127.0.0.2 127.0.0.1 %d %s", conn.LocalAddr().(*net.TCPAddr).Port, ports[0]))
	assert.Equal(t, "what follows", conn.send("hello\n").line(), "hello")
	awaitReset(t, "127.0.0.3", one)
	assert.Equal(t, "through connect", dialFrom(t, "127.0.0.1", "tcp", node.Operator.Serve("connect", "one").Address).line(), "PROXY UNKNOWN")

	conn = dialFrom(t, "127.0.0.2", "tcp", node.Operator.Serve("expose", "two", target, "--public", "--proxy-protocol", "v2").Address)
	from, to := conn.LocalAddr().(*net.TCPAddr).Port, conn.RemoteAddr().(*net.TCPAddr).Port
	want := append([]byte("\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\x7f\x00\x00\x02\x7f\x00\x00\x01"), byte(from>>8), byte(from), byte(to>>8), byte(to))
	if got := assert.Must(conn.in.Peek(len(want)))(t); !bytes.Equal(got, want) {
		t.Errorf("version 2: got %q, want %q", got, want)
	}
}
