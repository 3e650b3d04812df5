package node

import (
	"cmp"
	"context"
	"math"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/frontend/ports"
	"example.com/halfway/internal/frontend/web"
	"example.com/halfway/internal/wire"
	"example.com/halfway/rendezvous"
)

// The defaults of PublicConfig.
const (
	// DefaultMaxCallers and the flows together stay within a namespace's streams.
	DefaultMaxCallers   = 12_000
	DefaultStallTimeout = 2 * time.Minute
	DefaultIdleTimeout  = 2 * time.Hour
)

// PublicConfig is about callers without an agent.
type PublicConfig struct {
	Ports rendezvous.PortRange
	// MaxCallers is 0 for the default, or for less if descriptors would run out first.
	MaxCallers uint
	// StallTimeout is for HTTP bodies and IdleTimeout for TCP. Each is 0 for none.
	StallTimeout, IdleTimeout time.Duration
}

// maxCallers leaves descriptors for agents, the store, and callers still in their greeting.
func (c PublicConfig) maxCallers() int {
	return cmp.Or(int(min(c.MaxCallers, math.MaxInt32)), min(DefaultMaxCallers, descriptorLimit()/5*3))
}

type publicPart struct {
	// callers seats HTTP connections, and the requests and connections that are relayed.
	callers *crowd.Crowd
	ports   *ports.Server
}

// frontConfig is called once, before wirePublic.
func (n *Node) frontConfig() rendezvous.FrontConfig {
	config := n.config.Public
	host, _, _ := net.SplitHostPort(n.config.Listen[0]) // it has been bound
	if host != "" {
		host = addressOf(n.listeners[0]).IP.String()
	}
	n.public.callers = crowd.New(config.maxCallers())
	n.public.ports = ports.New(ports.Config{
		Host: host, Range: config.Ports, Idle: config.IdleTimeout, Callers: n.public.callers, Flows: crowd.New(datagram.MaxFlows), Log: n.log,
		Backlog: func(namespace string) *datagram.Backlog { return n.relay.ends.backlog(namespace) },
	})
	return rendezvous.FrontConfig{Host: n.hosts[0].name, Port: n.hosts[0].port, Owns: n.ownsHost, Ports: config.Ports, CanBind: n.public.ports.CanBind}
}

func (n *Node) ownsHost(host string) bool {
	return slices.Contains(n.gate.Hosts, host) || n.keys.Namespace(n.gate.NamespaceOf(host)) != nil
}

// servesDomain reports whether an endpoint has the host name as its domain.
func (n *Node) servesDomain(name string) bool {
	endpoint, _ := n.relay.rendezvous.AtDomain(name)
	return endpoint != nil
}

func (n *Node) wirePublic(context.Context) error {
	handler := web.New(n.serving, web.Config{
		Service: n.relay.rendezvous, Gate: n.gate, Consumer: n.relay.ends.consumer, Callers: n.public.callers, Stall: n.config.Public.StallTimeout,
		Vacant: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { n.routes.vacant.ServeHTTP(w, r) }), // as it is once all have wrapped it
	})
	n.routes.leaves[wire.KindHTTP] = handler
	n.routes.first = append(n.routes.first, handler.AtDomain)

	server := n.public.ports
	server.Start(n.serving, n.relay.rendezvous, n.relay.ends.consumer)
	n.onDrain(server.Wait)

	n.watchCrowd("callers", "Connections and requests of callers without an agent", n.public.callers)
	n.watchCrowd("flows", "UDP flows at public ports", server.Flows)
	return n.metrics.Register(prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "halfway_public_datagrams_dropped_total", Help: "Datagrams of callers without an agent that found their queue full."},
		func() float64 { return float64(n.relay.ends.droppedDatagrams()) }))
}

func (n *Node) watchCrowd(name, help string, c *crowd.Crowd) {
	n.metrics.MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "halfway_public_" + name, Help: help + "."}, func() float64 { return float64(c.Seated()) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "halfway_public_" + name + "_evicted_total", Help: help + " that were cut to make room."},
			func() float64 { return float64(c.Evicted()) }))
}
