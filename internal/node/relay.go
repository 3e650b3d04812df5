package node

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
	"example.com/halfway/relay"
	"example.com/halfway/rendezvous"
)

type relayPart struct {
	rendezvous *rendezvous.Service
	ends       *ends
	// stun is set by wireSTUN, and gives what agents need to use the STUN ports.
	stun func() json.RawMessage
}

func (n *Node) wireRelay(ctx context.Context) error {
	service, err := rendezvous.Start(ctx, rendezvous.Config{
		Node: n.id, Directory: n.directory, Keys: n.keys, Tree: n.tree, Cluster: relayCluster{n.cluster.Cluster}, Front: n.frontConfig(),
		Welcome: n.welcome, Log: n.log, Audit: n.audit,
	})
	if err != nil {
		return err
	}
	n.relay.rendezvous = service
	n.relay.ends = &ends{service: service, log: n.log, identity: relay.NewIdentity(), byNamespace: map[string]*end{}}
	n.spawn(n.relay.ends.tidy)
	n.shareRelay(service)
	n.onDrain(service.Drain)
	n.onClose(service.Close)
	n.onClose(n.relay.ends.close)

	n.port.Ticket = service.ServeTicket
	n.routes.reserved[strings.TrimPrefix(wire.ControlPath, "/")] = gate.Handler(func(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
		if call.Refusal != nil {
			return call.Refusal
		}
		return service.ServeControl(w, r, call.Grant, call.Caller.Addr().String())
	})
	n.routes.reserved[strings.TrimPrefix(wire.CarrierPath, "/")] = gate.Handler(func(w http.ResponseWriter, r *http.Request, _ *gate.Call) error {
		return service.ServeCarrier(w, r)
	})
	for _, kind := range wire.EndpointKinds() {
		n.routes.counts[kind] = n.countListeners
	}
	return n.metrics.Register(relayCollector{service})
}

func (n *Node) welcome() wire.Welcome {
	welcome := wire.Welcome{Nodes: n.cluster.Hosts()}
	if n.relay.stun != nil {
		welcome.STUN = n.relay.stun()
	}
	return welcome
}

func (n *Node) countListeners(_ context.Context, namespace string, leaf *registry.Leaf) map[string]int64 {
	var serving int64
	for _, listener := range n.relay.rendezvous.Listeners(namespace, leaf.Path) {
		if listener.Serving() {
			serving++
		}
	}
	return map[string]int64{"listeners": serving}
}

func (n *Node) eraseEndpoints(tx *directory.Tx, namespace string) { rendezvous.Erase(tx, namespace) }

type relayCollector struct{ service *rendezvous.Service }

// Describe describes nothing, which Prometheus takes as a collector whose series vary.
func (relayCollector) Describe(chan<- *prometheus.Desc) {}

func (c relayCollector) Collect(out chan<- prometheus.Metric) {
	for resource, help := range map[string]string{
		rendezvous.ResourceAgents:    "Agents with a control channel to this node.",
		rendezvous.ResourceListeners: "Listeners registered through this node.",
		rendezvous.ResourcePipes:     "Relayed carriers joined by this node.",
	} {
		description := prometheus.NewDesc("halfway_relay_"+resource, help, []string{"namespace"}, nil)
		usage := c.service.Usage(resource)
		for _, namespace := range c.service.Keys.Namespaces() {
			out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(usage[namespace.Name]), namespace.Name)
		}
	}
	description := prometheus.NewDesc("halfway_relay_bytes_total", "Bytes passed between agents through this node.", nil, nil)
	out <- prometheus.MustNewConstMetric(description, prometheus.CounterValue, float64(c.service.RelayedBytes()))
}
