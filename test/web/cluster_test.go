package web

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestEveryNodeServesPortsAndDomains(t *testing.T) {
	t.Parallel()
	store, port := pgtest.Start(t).NewDatabase(), fmt.Sprint(testbed.FreePorts(t, 1))
	start := func(ip string) *testbed.Node {
		return testbed.StartNode(t, "--store", store, "--public-ports", port, "--host", ip, "--listen", fmt.Sprint(ip, ":", testbed.FreePorts(t, 2)))
	}
	home, other := start("127.0.0.1"), start("127.0.0.2")
	home.Operator.Serve("expose", "app", "http://"+startTarget(t, mirror), "--public", "--domain", "app.example.com")
	home.Operator.Serve("expose", "udp", startUDPEcho(t), "--public")
	tcp := home.Operator.Serve("expose", "tcp", startRawTarget(t, echo), "--public")
	address := "127.0.0.2:" + port
	bound := func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
	testbed.Eventually(t, "the other node binds the port", bound)

	assert.Equal(t, "TCP", dialFrom(t, "127.0.0.1", "tcp", address).send("hello\n").line(), "hello")
	assert.Equal(t, "UDP", ask(t, dialFrom(t, "127.0.0.1", "udp", address).Conn, "hello"), "hello")
	assert.Equal(t, "by name", get(t, other.HTTP(), other.URL("/app/")).Status, http.StatusOK)
	assert.Equal(t, "by domain", mirrored(t, get(t, other.HTTP(), other.URL("/x"), "Host", "app.example.com")).URI, "/x")
	refused(t, other.Operator, 1, "another endpoint has the port", "expose", "x", "5432", "--public", "--port", port)

	tcp.Kill()
	home.Operator.Serve("expose", "tcp", "5432")
	testbed.Eventually(t, "the other node frees the port", func() bool { return !bound() })
}
