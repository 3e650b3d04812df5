package limits_test

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/wire"
)

// tenants returns one whose namespace is made with the flags, and a neighbour.
func tenants(t *testing.T, flags ...string) (greedy, neighbour user) {
	t.Parallel()
	node := testbed.StartNode(t)
	return as(node, node.Operator.Namespace("greedy", flags...)), as(node, node.Operator.Namespace("neighbour"))
}

func TestATenantAtItsBudgetStopsOnlyItself(t *testing.T) {
	greedy, neighbour := tenants(t, "--storage", "1MiB", "--entities", "5")
	for _, u := range []user{greedy, neighbour} {
		u.WithInput(`{"entities": [{"kind": "queue", "path": "q"}, {"kind": "hub", "path": "h"},
			{"kind": "buffer", "path": "b", "capacity": 100, "maxMessageSize": "8MiB"}]}`).Run("apply", "-")
	}
	serial := 0
	create := func(u user) testbed.Answer {
		serial++
		return u.fetch(fmt.Sprint("PUT /q", serial), queueEntry(""))
	}
	send := func(path string, size int) func(user) testbed.Answer {
		return func(u user) testbed.Answer { return u.fetch("POST /"+path+"/messages?timeout=0", xs(size)) }
	}
	for _, budget := range []struct {
		what string
		fits int
		use  func(user) testbed.Answer
	}{
		{"entities", 2, create}, {"storage", 4, send("q", 250*kib)}, {"storage in a hub", 0, send("h", 250*kib)}, {"buffered bytes", 9, send("b", 7*mib)},
	} {
		for range budget.fits {
			if answer := budget.use(greedy); answer.Status != http.StatusCreated {
				t.Fatalf("%s within the budget: %+v", budget.what, answer)
			}
		}
		if answer := budget.use(greedy); answer.Header.Get(wire.ErrorHeader) != "quota" {
			t.Errorf("%s past the budget: %+v", budget.what, answer)
		}
		if answer := budget.use(neighbour); answer.Status != http.StatusCreated {
			t.Errorf("the neighbour's %s: %+v", budget.what, answer)
		}
	}
	if result := greedy.Try("namespace", "update", "greedy", "--storage", "unlimited"); result.Status != 3 {
		t.Errorf("a tenant raising its own budget: %+v", result)
	}
	greedy.Run("receive", "q")
	greedy.node.Operator.Run("namespace", "update", "greedy", "--storage", "unlimited", "--entities", "6")
	testbed.Eventually(t, "the new budget holds", func() bool { return create(greedy).Status == http.StatusCreated })
	greedy.WithInput(xs(mib)).Run("send", "h")
	greedy.node.Restart()
	if answer := create(as(greedy.node, greedy.Client)); answer.Header.Get(wire.ErrorHeader) != "quota" {
		t.Errorf("after a restart: %+v", answer)
	}
}

func TestStalledUploadsHoldUpOnlyTheirTenant(t *testing.T) {
	greedy, neighbour := tenants(t)
	for _, u := range []user{greedy, neighbour} {
		u.Run("queue", "create", "q", "--max-message-size", "100MiB")
	}
	// The node asks for a body once it has room for it. These take all the room, and send nothing.
	for _, size := range []int{100 * mib, 100 * mib, 56 * mib} {
		conn, err := net.Dial("tcp", greedy.node.Address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprintf(conn, "POST /q/messages HTTP/1.1\r\nHost: localhost\r\nAuthorization: %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", greedy.token, size)
		var version, status string
		if _, err := fmt.Fscan(conn, &version, &status); err != nil || status != "100" {
			t.Fatalf("the node did not ask for the body: %s, %v", status, err)
		}
	}
	neighbour.WithInput(xs(2*mib)).Run("send", "q")
	greedy.Run("send", "q", "a small one has room of its own")
}

func TestATenantWithAllItsConnectionsStopsOnlyItself(t *testing.T) {
	greedy, neighbour := tenants(t)
	connect := func(u user) error {
		key, err := sas.ParseConnection(u.ConnectionString())
		if err != nil {
			return err
		}
		conn, err := amqp.Dial(t.Context(), "amqp://"+u.node.Address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(key.KeyName, key.Secret), MaxFrameSize: 512})
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
		}
		return err
	}
	const limit = 10_000
	var group errgroup.Group
	group.SetLimit(32)
	for range limit {
		group.Go(func() error { return connect(greedy) })
	}
	if err := group.Wait(); err != nil {
		t.Fatalf("within the limit: %v", err)
	}
	if connect(greedy) == nil {
		t.Error("a connection past the limit was taken")
	}
	if err := connect(neighbour); err != nil {
		t.Errorf("the neighbour: %v", err)
	}
	neighbour.Run("queue", "create", "q")
	greedy.node.Kill() // which is quicker than closing each in turn
}

func TestAControlRequestIsBounded(t *testing.T) {
	u, _ := tenants(t)
	for size, answered := range map[int]bool{wire.MaxRequest: true, wire.MaxRequest + 1: false} {
		conn, answer, err := websocket.DefaultDialer.Dial("ws://"+u.node.Address+wire.ControlPath, http.Header{"Authorization": {u.token}})
		if err != nil {
			t.Fatal(err)
		}
		err = conn.WriteMessage(websocket.TextMessage, []byte(padded(string(wire.Message{Type: wire.TypePing, ID: 1}.Encode()), size)))
		for reply := (wire.Message{}); err == nil && reply.ID != 1; {
			err = conn.ReadJSON(&reply)
		}
		if _, _ = answer.Body.Close(), conn.Close(); (err == nil) != answered {
			t.Errorf("a request of %d bytes: %v", size, err)
		}
	}
}
