package node

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/servicebus"
	"example.com/halfway/internal/gate"
)

func (n *Node) wireAMQP(context.Context) error {
	front := &servicebus.Server{Keys: n.keys, Namespaces: amqpNamespaces{n}, NamespaceOf: n.gate.NamespaceOf, Audit: n.audit}
	front.Services = []servicebus.Service{n.hubs.amqp}
	n.port.AMQP = func(conn net.Conn, serverName string) { front.Serve(n.serving, conn, serverName) }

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

// DialOwner returns nil, since a node on its own has every namespace.
func (amqpNamespaces) DialOwner(context.Context, string) (net.Conn, error) { return nil, nil }

func (a amqpNamespaces) Broker(ctx context.Context, namespace string) (*broker.Broker, error) {
	return a.node.messaging.brokers.For(ctx, namespace)
}
