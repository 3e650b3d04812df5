package sidecar

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/internal/agent"
)

// collector reads the sidecar at each scrape, so that an entry's series go when it does.
type collector struct {
	sidecar *Sidecar

	ready, connected, current, reloads            *prometheus.Desc
	up, links, streams, roundTrip, sent, received *prometheus.Desc
}

func newCollector(s *Sidecar) *collector {
	whole := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("halfway_agent_"+name, help, labels, nil)
	}
	each := func(name, help string, labels ...string) *prometheus.Desc {
		return whole(name, help, slices.Concat([]string{"kind", "path", "address"}, labels)...)
	}
	return &collector{
		sidecar:   s,
		ready:     whole("ready", "Whether the readiness probe passes."),
		connected: whole("node_connected", "Whether the control channel is up."),
		current:   whole("config_current", "Whether the latest version of the file is the one in use."),
		reloads:   whole("reloads_total", "Reloads, by result.", "result"),
		up:        each("entry_up", "Whether the entry has its name or its port."),
		links:     each("links", "Links to other agents or to the node, by route.", "route"),
		streams:   each("streams", "Open connections."),
		roundTrip: each("round_trip_seconds", "Round-trip time of the link that is worst off."),
		sent:      each("sent_bytes_total", "Bytes sent since the entry started."),
		received:  each("received_bytes_total", "Bytes received since the entry started."),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.ready, c.connected, c.current, c.reloads, c.up, c.links, c.streams, c.roundTrip, c.sent, c.received} {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	counter := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}
	one := map[bool]float64{true: 1}
	now := c.sidecar.snapshot()
	gauge(c.ready, one[len(now.unready) == 0])
	gauge(c.connected, one[now.Connected])
	gauge(c.current, one[now.ConfigError == ""])
	counter(c.reloads, int64(now.reloads[Reloaded]), "applied")
	counter(c.reloads, int64(now.reloads[ReloadFailed]), "failed")
	for i, id := range now.ids {
		e, labels := now.Entries[i], []string{id.Kind, id.Path, id.Address}
		gauge(c.up, one[now.up[i]], labels...)
		gauge(c.streams, float64(e.Streams), labels...)
		counter(c.sent, e.Sent, labels...)
		counter(c.received, e.Received, labels...)
		if e.RoundTrip > 0 {
			gauge(c.roundTrip, e.RoundTrip.Seconds(), labels...)
		}
		routes := map[string]float64{agent.RouteRelayed: 0, agent.RouteDirect: 0, agent.RouteDown: 0}
		for _, link := range e.Links {
			routes[link.Route]++
		}
		for route, count := range routes {
			gauge(c.links, count, append(labels, route)...)
		}
	}
}
