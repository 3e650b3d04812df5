// Package relay_test tries the relay through the built binary and the Go packages.
package relay_test

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/tunnelload/load"
)

// tunnel is expose and connect, relayed, with a link between them.
type tunnel struct {
	expose, connect testbed.Service
	carrier         string
}

func startTunnel(listener, consumer testbed.Client, path, target string, flags ...string) tunnel {
	var tn tunnel
	flags = append(flags, "--no-direct")
	tn.expose = listener.Serve(append([]string{"expose", path, target}, flags...)...)
	tn.connect = consumer.Serve(append([]string{"connect", path}, flags...)...)
	tn.carrier = tn.connect.Event("route")["carrier"]
	return tn
}

// serve runs handle for each connection to a new backend, and returns its address.
func serve(t *testing.T, handle func(*net.TCPConn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	assert.OK(t, err)
	testbed.ServeOn(t, l, func(conn net.Conn) { handle(conn.(*net.TCPConn)) })
	return l.Addr().String()
}

func echo(conn net.Conn) { _, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) }

func echoBackend(t *testing.T) string { return serve(t, func(conn *net.TCPConn) { echo(conn) }) }

// namedBackend says its name, and then echoes.
func namedBackend(t *testing.T, name byte) string {
	return serve(t, func(conn *net.TCPConn) {
		_, _ = conn.Write([]byte{name})
		echo(conn)
	})
}

func loadBackend(t *testing.T) string {
	backend, err := load.Serve("127.0.0.1:0")
	assert.OK(t, err)
	t.Cleanup(func() { backend.Close() })
	return backend.Addr()
}

func dial(t *testing.T, address string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	assert.OK(t, err)
	t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(testbed.Patience))
	return conn.(*net.TCPConn)
}

func tryEcho(conn net.Conn) error {
	const word = "are you there"
	got := make([]byte, len(word))
	conn.SetDeadline(time.Now().Add(testbed.Patience))
	if _, err := io.WriteString(conn, word); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, got); err != nil || string(got) == word {
		return err
	}
	return errors.New("the echo was " + string(got))
}

// open returns a connection on which an echo has worked.
func open(t *testing.T, address string) *net.TCPConn {
	t.Helper()
	conn := dial(t, address)
	assert.OK(t, tryEcho(conn))
	return conn
}

func greeting(t *testing.T, conn net.Conn) byte {
	t.Helper()
	var name [1]byte
	_, err := io.ReadFull(conn, name[:])
	assert.OK(t, err)
	return name[0]
}

func expectReset(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("want a reset, got %v", err)
	}
}

// expectRefused allows for a reset so prompt that the dial itself reports it.
func expectRefused(t *testing.T, address string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil && strings.Contains(err.Error(), "reset") {
		return
	}
	assert.OK(t, err)
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(testbed.Patience))
	expectReset(t, conn)
}

func within(t *testing.T, limit time.Duration, what string, do func()) {
	t.Helper()
	began := time.Now()
	if do(); time.Since(began) > limit {
		t.Errorf("%s took %s, over the limit of %s", what, time.Since(began), limit)
	}
}
