package node

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/broker"
	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/servicebus"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/socket"
)

func (n *Node) wireAMQP(context.Context) error {
	front := &servicebus.Server{Keys: n.keys, Namespaces: amqpNamespaces{n}, NamespaceOf: n.gate.NamespaceOf, Audit: n.audit}
	front.Services = []servicebus.Service{n.hubs.amqp}
	front.DrainTimeout = n.config.DrainTimeout / 2 // which leaves time to close
	n.port.AMQP = func(conn net.Conn, serverName string) { front.Serve(n.serving, conn, serverName) }
	n.port.Other[cluster.ProtocolAMQP] = func(conn *tls.Conn) { n.serveForwardedAMQP(front, conn) }

	// The HTTP server does not wait for WebSockets, so each holds this for reading.
	var sockets sync.RWMutex
	n.spawn(func(context.Context) {
		<-n.serving.Done()
		sockets.Lock()
	})
	n.routes.reserved["$servicebus"] = gate.Handler(func(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
		if len(call.Rest) != 2 || !strings.EqualFold(call.Rest[1], "websocket") {
			return fault.New(fault.NotFound, "AMQP over WebSocket is at /$servicebus/websocket")
		}
		if !sockets.TryRLock() {
			return fault.New(fault.Unavailable, "the node is shutting down; try again")
		}
		defer sockets.RUnlock()
		front.ServeWebSocket(n.serving, w, r, call.Host)
		return nil
	})
	return n.metrics.Register(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "halfway_amqp_connections", Help: "Authorised AMQP connections."},
		func() float64 { return float64(front.Connections()) }))
}

// amqpNamespaces tells the AMQP front end where each namespace is.
type amqpNamespaces struct{ node *Node }

// DialOwner starts its connection with a line that names the namespace.
func (a amqpNamespaces) DialOwner(ctx context.Context, namespace string) (conn net.Conn, err error) {
	c := a.node.cluster
	err = c.AtOwner(ctx, namespace, func() error { return nil }, func(owner string) (err error) {
		if conn, err = c.Secure(ctx, owner, cluster.ProtocolAMQP); err == nil {
			_, _ = io.WriteString(conn, namespace+"\n") // a failure shows at the next write
		}
		return err
	})
	return conn, err
}

func (n *Node) serveForwardedAMQP(front *servicebus.Server, conn net.Conn) {
	reader := bufio.NewReader(conn)
	_ = conn.SetReadDeadline(time.Now().Add(port.GreetingTimeout))
	line, err := reader.ReadSlice('\n')
	if err != nil {
		_ = conn.Close()
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	namespace := strings.TrimSpace(string(line))
	early, _ := reader.Peek(reader.Buffered())
	front.ServeForwarded(n.serving, &socket.Prefixed{Conn: conn, Prefix: early}, namespace)
}

func (a amqpNamespaces) Broker(ctx context.Context, namespace string) (*broker.Broker, error) {
	return a.node.messaging.brokers.For(ctx, namespace)
}
