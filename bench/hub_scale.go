package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/tools/procstat"
)

// filledHub is a node with one hub, and the times between which that was filled.
type filledHub struct {
	hubHalfway
	from, to time.Time
}

// HubScale measures what the number of retained events costs.
func (Suites) HubScale(b *Bench) {
	const few, many = "100,000 events", "10 million events"
	contender := func(name string, events int) Contender {
		h := fillHub(b, events)
		return Contender{name, func() (Sample, error) { return h.measure(b) }}
	}
	withinTwice := map[string]float64{few: 0.5}
	b.Report(Table{
		Title: "A hub's size", Subject: many, Peers: []string{few},
		Method: "Events of 100 bytes in 4 partitions. The node is stopped and started, and then asked over HTTP for the first event " +
			"after each of 300 random times. Memory is resident memory. Readiness is polled every 20 ms.",
		Figures: []Figure{
			{Key: "ready", Name: "From start to ready", Unit: "ms", LowerIsBetter: true, Targets: withinTwice},
			{Key: "idle", Name: "Memory a second later", Unit: "MB", LowerIsBetter: true, Targets: withinTwice},
			{Key: "seek", Name: "Seek by time, median", Unit: "µs", LowerIsBetter: true, Targets: withinTwice},
			{Key: "sought", Name: "Memory after the seeks", Unit: "MB", LowerIsBetter: true, Targets: withinTwice},
		},
	}, b.Measure(contender(many, 10_000_000), contender(few, 100_000)))
}

func fillHub(b *Bench, events int) filledHub {
	h := filledHub{hubHalfway: startHubHalfway(b)}
	b.Must(h.createLogs(b.Context(), "h"))
	group, ctx := errgroup.WithContext(b.Context())
	for partition := range hubPartitions {
		group.Go(func() error {
			sendBatch, err := h.appender(ctx, "h", partition)
			for body, sent := make([]byte, 100), 0; err == nil && sent < events/hubPartitions; sent += amqpBatchSize {
				err = sendBatch(body)
			}
			return err
		})
	}
	b.Must(group.Wait())
	state := testbed.JSON[schema.Entity](h.node.Operator, "hub", "show", "h")
	if state.Counts.Active != int64(events) {
		b.Fatalf("the hub has %d events of %d", state.Counts.Active, events)
	}
	h.from = state.Created
	h.to = slices.MinFunc(state.Hub.Partitions, func(p, q schema.Partition) int { return p.LastAt.Compare(q.LastAt) }).LastAt
	amqpAwaitQuiet(h.pids())
	h.node.Stop()
	return h
}

func (h filledHub) measure(b *Bench) (Sample, error) {
	began := time.Now()
	h.node.Restart()
	defer h.node.Stop()
	sample := Sample{"ready": float64(time.Since(began).Milliseconds())}
	time.Sleep(time.Second)
	sample["idle"] = procstat.RSS(h.pids()...) / 1e6

	client, token, seeks := h.node.HTTP(), h.node.Operator.Token("h"), make([]time.Duration, 300)
	for i := range seeks {
		at := h.from.Add(rand.N(h.to.Sub(h.from))).Truncate(time.Millisecond)
		address := h.node.URL(fmt.Sprintf("/h/partitions/%d/messages?count=1&from=%s", i%hubPartitions, at.Format(time.RFC3339Nano)))
		began := time.Now()
		answer := testbed.Fetch(b, client, http.MethodGet, address, "", "Authorization", token)
		seeks[i] = time.Since(began)
		var events []schema.Event
		if json.Unmarshal([]byte(answer.Body), &events) != nil || len(events) != 1 || events[0].BrokerProperties.EnqueuedAt.Before(at) {
			return sample, fmt.Errorf("a seek to %s gave %d %.300s", at, answer.Status, answer.Body)
		}
	}
	slices.Sort(seeks)
	sample["seek"], sample["sought"] = float64(seeks[len(seeks)/2].Microseconds()), procstat.RSS(h.pids()...)/1e6
	return sample, nil
}
