package node

import (
	"context"
	"math"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/broker"
	"example.com/halfway/internal/frontend/eventhubs"
	"example.com/halfway/internal/frontend/rest/admin"
)

type hubsPart struct{ amqp eventhubs.Service }

func (n *Node) wireHubs(context.Context) error {
	n.hubs.amqp = eventhubs.Service{Tree: n.tree}
	return n.metrics.Register(newHubMetrics(n.messaging.brokers, n.config.Watch.MetricsEntities))
}

// hubCounts gives the registry a hub's live figures.
func hubCounts(info broker.Info) map[string]int64 {
	counts := map[string]int64{"partitions": int64(len(info.Hub.Partitions)), "events": int64(info.Counts.Active), "bytes": info.Counts.Bytes}
	for _, group := range info.Hub.Groups {
		counts["lag/"+group.Name] = group.Lag()
	}
	return counts
}

// hubSeriesPerEntity turns --metrics-entities into a number of series for hubs. Counting
// hubs would not do, since one may have thousands. It is about what an entity has.
const hubSeriesPerEntity = 20

// hubMetrics adds to entityMetrics what only hubs have.
type hubMetrics struct {
	brokers                          *brokers
	series                           uint
	events, bytes, end, lag, omitted *prometheus.Desc
}

func newHubMetrics(b *brokers, entities uint) *hubMetrics {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("halfway_hub_"+name, help, append([]string{"namespace", "path", "partition"}, labels...), nil)
	}
	return &hubMetrics{
		brokers: b,
		series:  min(entities, math.MaxUint/hubSeriesPerEntity) * hubSeriesPerEntity,
		omitted: prometheus.NewDesc("halfway_namespace_hubs_omitted", "Hubs whose partitions have no series.", []string{"namespace"}, nil),
		events:  describe("events", "Events that a partition retains."),
		bytes:   describe("bytes", "The size of those events."),
		end:     describe("appended_events_total", "Events that a partition has taken since the hub was created."),
		lag:     describe("lag_events", "Events in a partition that a consumer group has yet to deal with.", "group"),
	}
}

func (m *hubMetrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{m.events, m.bytes, m.end, m.lag, m.omitted} {
		descriptions <- d
	}
}

func seriesOf(hub *broker.Info) uint {
	const ofAPartition = 3
	return uint(len(hub.Hub.Partitions) * (ofAPartition + len(hub.Hub.Groups)))
}

func (m *hubMetrics) Collect(metrics chan<- prometheus.Metric) {
	for _, t := range shareOut(m.brokers, m.series, seriesOf, broker.Hub) {
		omitted := 0
		for _, hub := range admin.Fullest(t.entities, len(t.entities)) {
			if series := seriesOf(hub); series > t.share {
				omitted++
			} else {
				t.share -= series
				m.collect(metrics, t.name, hub)
			}
		}
		metrics <- prometheus.MustNewConstMetric(m.omitted, prometheus.GaugeValue, float64(omitted), t.name)
	}
}

func (m *hubMetrics) collect(metrics chan<- prometheus.Metric, namespace string, hub *broker.Info) {
	for i, partition := range hub.Hub.Partitions {
		emit := func(d *prometheus.Desc, kind prometheus.ValueType, value int64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(d, kind, float64(value), append([]string{namespace, hub.Path.String(), strconv.Itoa(i)}, labels...)...)
		}
		emit(m.events, prometheus.GaugeValue, partition.Events())
		emit(m.bytes, prometheus.GaugeValue, partition.Bytes)
		emit(m.end, prometheus.CounterValue, partition.Last.Sequence+1)
		for _, group := range hub.Hub.Groups {
			emit(m.lag, prometheus.GaugeValue, group.Lags[i], group.Name)
		}
	}
}
