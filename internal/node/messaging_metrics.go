package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/broker"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/schema"
)

// entityMetrics reads every entity's figures when it is scraped, so that
// messages pay nothing for them and a deleted entity leaves no series behind.
type entityMetrics struct {
	brokers                                        *brokers
	messages, bytes, age, receivers, events, limit *prometheus.Desc

	// detailed bounds the entities that have series. The rest are in their namespace's.
	detailed                                 uint
	entities, omitted, allMessages, allBytes *prometheus.Desc
}

func newEntityMetrics(b *brokers, detailed uint) *entityMetrics {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("halfway_entity_"+name, help, append([]string{"namespace", "path", "kind"}, labels...), nil)
	}
	total := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("halfway_namespace_"+name, help, append([]string{"namespace"}, labels...), nil)
	}
	return &entityMetrics{
		detailed:    detailed,
		entities:    total("entities", "Entities in a namespace."),
		omitted:     total("entities_omitted", "Those that have no series of their own."),
		allMessages: total("messages", "Messages in all of a namespace's entities.", "state"),
		allBytes:    total("bytes", "The size of a namespace's messages and events."),
		brokers:     b,
		messages:    describe("messages", "Messages in an entity. Active ones include those locked and deferred.", "state"),
		bytes:       describe("bytes", "The size of an entity's messages."),
		limit:       describe("size_limit_bytes", "The size at which an entity refuses sends."),
		age:         describe("oldest_message_seconds", "How long the next message for a receiver has waited."),
		receivers:   describe("receivers", "Receivers that are attached or polling."),
		events:      describe("events_total", "What has happened to an entity's messages. A series starts with its first event.", "event"),
	}
}

func (m *entityMetrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{m.messages, m.bytes, m.limit, m.age, m.receivers, m.events, m.entities, m.omitted, m.allMessages, m.allBytes} {
		descriptions <- d
	}
}

// tenant is a namespace's entities, with how many series or entities they want and get.
type tenant struct {
	name        string
	entities    []broker.Info
	need, share uint
}

// shareOut gives each namespace an equal share of total, and what the small ones leave to the others.
func shareOut(b *brokers, total uint, cost func(*broker.Info) uint, kinds ...broker.Kind) (tenants []tenant) {
	for namespace, open := range b.each {
		t := tenant{name: namespace}
		t.entities, _ = open.Entities(kinds...) // a broker that has stopped has none
		for i := range t.entities {
			t.need += cost(&t.entities[i])
		}
		tenants = append(tenants, t)
	}
	slices.SortFunc(tenants, func(a, b tenant) int { return cmp.Or(cmp.Compare(a.need, b.need), cmp.Compare(a.name, b.name)) })
	for i := range tenants {
		tenants[i].share = min(tenants[i].need, total/uint(len(tenants[i:])))
		total -= tenants[i].share
	}
	return tenants
}

func (m *entityMetrics) Collect(metrics chan<- prometheus.Metric) {
	for _, t := range shareOut(m.brokers, m.detailed, func(*broker.Info) uint { return 1 }) {
		for _, entity := range admin.Fullest(t.entities, int(t.share)) { //nolint:gosec // at most a length
			m.collect(metrics, t.name, *entity)
		}
		var sum schema.Figures
		for i := range t.entities {
			admin.AddFigures(&sum, &t.entities[i])
		}
		emit := func(d *prometheus.Desc, value float64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, append([]string{t.name}, labels...)...)
		}
		emit(m.entities, float64(sum.Entities))
		emit(m.omitted, float64(sum.Entities)-float64(t.share))
		emit(m.allBytes, float64(sum.Bytes))
		emit(m.allMessages, float64(sum.Active), "active")
		emit(m.allMessages, float64(sum.Scheduled), "scheduled")
		emit(m.allMessages, float64(sum.DeadLetters), "dead_letter")
	}
}

func (m *entityMetrics) collect(metrics chan<- prometheus.Metric, namespace string, entity broker.Info) {
	emit := func(d *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(d, kind, value, append([]string{namespace, entity.Path.String(), string(entity.Kind)}, labels...)...)
	}
	c, n := entity.Counts, entity.Counters
	emit(m.bytes, prometheus.GaugeValue, float64(c.Bytes))
	if entity.Settings.MaxBytes > 0 {
		emit(m.limit, prometheus.GaugeValue, float64(entity.Settings.MaxBytes))
	}
	states := map[string]int{"scheduled": c.Scheduled}
	if entity.Kind == broker.Hub {
		clear(states)
		emit(m.receivers, prometheus.GaugeValue, float64(c.Receivers))
	} else if entity.Kind != broker.Topic {
		states["active"], states["locked"], states["deferred"] = c.Active, c.Locked, c.Deferred
		states["dead_letter"], states["transfer"], states["transfer_dead_letter"] = c.DeadLetters, c.Transfer, c.TransferDeadLetters
		age := 0.0
		if !c.OldestAt.IsZero() {
			age = time.Since(c.OldestAt).Seconds()
		}
		emit(m.age, prometheus.GaugeValue, age)
		emit(m.receivers, prometheus.GaugeValue, float64(c.Receivers))
	}
	for state, count := range states {
		emit(m.messages, prometheus.GaugeValue, float64(count), state)
	}
	for event, count := range map[string]uint64{
		"sent": n.Sent, "duplicate": n.Duplicates, "delivered": n.Delivered, "completed": n.Completed, "abandoned": n.Abandoned,
		"lock_expired": n.LocksExpired, "expired": n.Expired, "dead_lettered": n.DeadLettered, "forwarded": n.Forwarded,
	} {
		if count > 0 {
			emit(m.events, prometheus.CounterValue, float64(count), event)
		}
	}
}
