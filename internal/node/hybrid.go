package node

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/frontend/hybrid"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/wire"
)

func (n *Node) wireHybrid(context.Context) error {
	service := hybrid.New(hybrid.Config{
		Node: n.id, Gate: n.gate, Rendezvous: n.relay.rendezvous, Consumer: n.relay.ends.consumer, Backlog: n.relay.ends.backlog,
		End:         func(namespace string) agent.End { return n.relay.ends.in(namespace).End },
		ServeTarget: func(w http.ResponseWriter, r *http.Request) { n.routes.pick(gate.From(r)).ServeHTTP(w, r) },
		PassTo:      n.passTo, Callers: n.public.callers, Idle: n.config.Public.IdleTimeout, Log: n.log, Audit: n.audit,
	})
	n.onDrain(service.Drain)
	n.onClose(service.Close)

	n.routes.reserved[hybrid.Segment] = http.HandlerFunc(service.ServeSocket)
	n.routes.leaves[wire.KindHybrid] = http.HandlerFunc(service.ServeName)
	port := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if frames.IsUpgrade(r) {
			service.ServeName(w, r)
		} else {
			n.routes.browse.ServeHTTP(w, r)
		}
	})
	n.routes.leaves[wire.KindStream], n.routes.leaves[wire.KindDatagram] = port, port
	n.routes.first = append(n.routes.first, func(w http.ResponseWriter, r *http.Request) bool {
		asks := hybrid.AsksRuntimeInformation(r)
		if asks {
			gate.Handler(service.Describe).ServeHTTP(w, n.gate.Admit(r))
		}
		return asks
	})
	return n.metrics.Register(namespaceSeries{n.keys, "halfway_hybrid_senders", "WebSockets and requests in progress of senders with a key on this node.", prometheus.GaugeValue,
		func(namespace string) int64 { return int64(service.Senders(namespace)) }})
}

// namespaceSeries is a metric that has one value for each namespace.
type namespaceSeries struct {
	keys       *keys.Keyring
	name, help string
	kind       prometheus.ValueType
	value      func(namespace string) int64
}

func (namespaceSeries) Describe(chan<- *prometheus.Desc) {}

func (s namespaceSeries) Collect(out chan<- prometheus.Metric) {
	description := prometheus.NewDesc(s.name, s.help, []string{"namespace"}, nil)
	for _, namespace := range s.keys.Namespaces() {
		out <- prometheus.MustNewConstMetric(description, s.kind, float64(s.value(namespace.Name)), namespace.Name)
	}
}
