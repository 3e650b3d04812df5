package relay_test

import (
	"net"
	"strconv"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestAKilledProcessResetsItsConnections(t *testing.T) {
	t.Parallel()
	port := strconv.Itoa(testbed.FreePorts(t, 1))
	node := testbed.StartNode(t, "--public-ports", port+"-"+port)
	backend, err := net.Listen("tcp", "127.0.0.1:0")
	assert.OK(t, err)
	defer backend.Close()
	tn := startTunnel(node.Operator, node.Operator, "a", backend.Addr().String())
	caller := dial(t, tn.connect.Address)
	target, err := backend.Accept()
	assert.OK(t, err)
	defer target.Close()
	_, err = target.Write([]byte{1})
	assert.OK(t, err)
	_, err = caller.Read(make([]byte, 1))
	assert.OK(t, err)
	node.Operator.Serve("expose", "b", echoBackend(t), "--public", "--port", port)
	visitor := open(t, "127.0.0.1:"+port)

	tn.connect.Kill()
	expectReset(t, caller)
	tn.expose.Kill()
	expectReset(t, target)
	node.Kill()
	expectReset(t, visitor)
}
