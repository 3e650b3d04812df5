package relay_test

import (
	"io"
	"net"
	"syscall"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestSharedListeners(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	first := node.Operator.Serve("expose", "a", namedBackend(t, '1'), "--shared")
	node.Operator.Try("expose", "a", "1").Expect(t, 1, "--shared")
	second := node.Operator.Serve("expose", "a", namedBackend(t, '2'), "--shared")
	broken := node.Operator.Serve("expose", "a", testbed.FreeAddress(t), "--shared")
	entrance := node.Operator.Serve("connect", "a").Address

	// Every connection works, though one listener's target refuses them.
	served := map[byte]*net.TCPConn{}
	testbed.Eventually(t, "each listener has been tried", func() bool {
		conn := dial(t, entrance)
		if name := greeting(t, conn); served[name] == nil {
			served[name] = conn
		} else {
			conn.Close()
		}
		return len(served) == 2 && broken.Log() != ""
	})

	first.Signal(syscall.SIGTERM)
	testbed.Eventually(t, "the first listener drains", func() bool {
		return testbed.JSON[[]struct{ Counts map[string]int }](node.Operator, "ls")[0].Counts["listeners"] == 2
	})
	for range 10 {
		if conn := dial(t, entrance); greeting(t, conn) != '2' {
			t.Fatal("a draining listener got a new connection")
		}
	}
	assert.OK(t, tryEcho(served['1']))
	served['1'].Close()
	if status := first.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}

	node.Operator.Serve("expose", "a", namedBackend(t, '3'), "--shared")
	second.Kill()
	if conn := dial(t, entrance); greeting(t, conn) != '3' {
		t.Fatal("a killed listener was not passed over")
	}
}

func TestDrainEndsWithAResetAtItsTimeout(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for _, path := range []string{"expose", "connect"} {
		cut := make(chan error, 1)
		tn := startTunnel(node.Operator, node.Operator, path, serve(t, func(conn *net.TCPConn) {
			_, err := io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
			cut <- err
		}), "--drain-timeout", "500ms")
		conn := open(t, tn.connect.Address)
		if status := map[string]testbed.Service{"expose": tn.expose, "connect": tn.connect}[path].Stop(); status != 0 {
			t.Errorf("%s: exit status %d", path, status)
		}
		if expectReset(t, conn); <-cut == nil {
			t.Errorf("stopping %s looked like a clean end to the target", path)
		}
	}
}

func TestListenerIsReplacedWhileItDrains(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	tn := startTunnel(node.Operator, node.Operator, "a", namedBackend(t, '1'), "--drain-timeout", "5m")
	old := dial(t, tn.connect.Address)
	greeting(t, old)
	tn.expose.Signal(syscall.SIGTERM)
	testbed.Eventually(t, "the name is free", func() bool { return node.Operator.Run("ls") == "" })
	node.Operator.Serve("expose", "a", namedBackend(t, '2'))
	node.Restart()
	assert.OK(t, tryEcho(old))
	testbed.Eventually(t, "the new listener is back", func() bool { return node.Operator.Run("ls") != "" })
	if greeting(t, dial(t, tn.connect.Address)) != '2' {
		t.Error("the old listener got a new connection")
	}
}
