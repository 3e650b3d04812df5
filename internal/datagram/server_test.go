package datagram_test

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"testing"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// The server runs here so that its limits can be small. The rest is the binary.
func TestFlowsAreBoundedAndExpire(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listen := func() *net.UDPConn {
		conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		check(err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	node, target, entrance := testbed.StartNode(t), listen(), listen()
	expose := node.Operator.Serve("expose", "sink", "udp://"+target.LocalAddr().String())
	session, err := agent.Connect(node.Credentials(node.Operator), slog.New(slog.DiscardHandler))
	check(err)
	defer session.Close()
	consumer := agent.NewConsumer(session.End(agent.Options{NoDirect: true}), nil)
	defer consumer.Close(t.Context())

	const limit, senders = 20, 100
	server := &datagram.Server{
		Flows: crowd.New(limit), Idle: 2 * time.Second, Failed: func(err error) { t.Error(err) },
		Backlog: func(string) *datagram.Backlog { return new(datagram.Backlog) },
		Open: func(ctx context.Context, _, _ netip.AddrPort) (*relay.Stream, error) {
			return consumer.Open(ctx, names.MustParse("sink"), wire.StreamHeader{Purpose: wire.PurposeDatagrams})
		},
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer entrance.Close()
	serving.Go(func() { server.Serve(entrance) })
	deliver := func(from *net.UDPConn, tag string) {
		_, err := from.WriteTo([]byte(tag), entrance.LocalAddr())
		check(err)
		b := make([]byte, 10)
		check(target.SetReadDeadline(time.Now().Add(testbed.Patience)))
		n, err := target.Read(b)
		if check(err); string(b[:n]) != tag || server.Flows.Seated() > limit {
			t.Fatalf("got %q for %q, with %d flows", b[:n], tag, server.Flows.Seated())
		}
	}
	first := listen()
	deliver(first, "first")
	withOne := expose.Descriptors()
	for i := range senders {
		deliver(listen(), strconv.Itoa(i))
	}
	testbed.Eventually(t, "idle flows expire at both ends", func() bool { return server.Flows.Seated() == 0 && expose.Descriptors() < withOne })
	deliver(first, "again")
}
