package limits_test

import (
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestATargetThatIsSlowToAcceptIsGivenUp(t *testing.T) {
	u, _ := tenants(t)
	target := assert.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer target.Close()
	// With one connection in a backlog of 0, Linux ignores further ones.
	assert.OK(t, assert.Must(target.SyscallConn())(t).Control(func(fd uintptr) { assert.OK(t, syscall.Listen(int(fd), 0)) }))
	dialFrom(t, 0, target.Addr().String())
	u.Serve("expose", "slow", target.Addr().String())
	consumer := assert.Must(client.New(u.node.Credentials(u.Client), client.NoDirect()))(t)
	defer consumer.Close()
	began := time.Now()
	// Any later than the 30 s for opening a stream, and it would be a timeout.
	if _, err := consumer.Dial(t.Context(), "slow"); fault.CodeOf(err) != fault.TargetRefused || time.Since(began) < 10*time.Second {
		t.Errorf("after %s: %v", time.Since(began), err)
	}
}

func TestCallersLeaveDescriptorsForTheRest(t *testing.T) {
	t.Parallel()
	const descriptors = 300
	machine := testbed.NewClient(t)
	machine.Prefix = []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, descriptors)}
	node := machine.StartNode()
	for i := range 2 * descriptors {
		assert.Contains(t, exchange(dialFrom(t, i, node.Address), "HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n"), "HTTP/1.1")
	}
	assert.Contains(t, node.Metrics(), "halfway_public_callers 180\n")

	u := as(node, node.Operator)
	u.Run("queue", "create", "q")
	const polls = 90 // half of the callers
	refusals := make(chan string, polls+1)
	for i := range polls + 1 {
		conn := dialFrom(t, i, node.Address)
		go func() {
			refusals <- exchange(conn, "DELETE /q/messages/head HTTP/1.1\r\nHost: localhost\r\nAuthorization: "+u.token+"\r\n\r\n")
		}()
	}
	assert.Contains(t, <-refusals, "limit of 90 requests waiting")
}
