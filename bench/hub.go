package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/test/tools/procstat"
)

const (
	hubPartitions = 4
	hubSenders    = 8
	hubPrefetch   = 2000
)

// hubServer keeps partitioned logs, and syncs before it acknowledges.
type hubServer interface {
	pids() []int
	createLogs(ctx context.Context, name string) error
	removeLogs(ctx context.Context, name string) error
	// Each appender and replay has a connection of its own, which ends with ctx.
	appender(ctx context.Context, name string, partition int) (sendBatch func(body []byte) error, err error)
	// replay reads a partition's count events, and checks their order and size.
	replay(ctx context.Context, name string, partition int, count int64) error
}

// Hub measures the intake and replay of events.
func (Suites) Hub(b *Bench) {
	const halfway, nats = "Halfway", "NATS"
	contender := func(name string, server hubServer) Contender {
		return Contender{name, func() (Sample, error) { return measureHub(b, server, 3*time.Second) }}
	}
	results := b.Measure(contender(halfway, startHubHalfway(b)), contender(nats, hubJetStream{startJetStream(b).(*jetStream)}))
	b.Report(Table{
		Title: "Event hubs", Subject: halfway, Peers: []string{nats},
		Method: "1 kB events over loopback without TLS. 8 senders append atomic batches of 100 to 4 partitions, each batch confirmed " +
			"after its sync; then 4 readers replay them all. Halfway's client is azeventhubs. NATS JetStream (`sync_interval: always`) " +
			"has a stream for each partition, and its own client with ordered consumers. Clients share the cores with the server.",
		Figures: []Figure{
			{Key: "intake", Name: "Intake", Unit: "events/s", Targets: map[string]float64{nats: 2}},
			{Key: "replay", Name: "Replay", Unit: "events/s"},
			{Key: "ratio", Name: "Replay over intake", Unit: "times", Bound: 1},
			{Key: "intake-cpu", Name: "Server CPU per event taken in", Unit: "µs", LowerIsBetter: true},
			{Key: "replay-cpu", Name: "Server CPU per event replayed", Unit: "µs", LowerIsBetter: true},
		},
	}, results)
}

func measureHub(b *Bench, server hubServer, intake time.Duration) (sample Sample, err error) {
	name := "h" + rand.Text()[:8]
	if err := server.createLogs(b.Context(), name); err != nil {
		return nil, err
	}
	defer func() {
		err = errors.Join(err, server.removeLogs(b.Context(), name))
		amqpAwaitQuiet(server.pids())
	}()
	var counts [hubPartitions]atomic.Int64
	sample = Sample{}
	timed := func(key string, workers int, work func(ctx context.Context, partition int) error) error {
		amqpAwaitQuiet(server.pids())
		group, ctx := errgroup.WithContext(b.Context())
		used, began := procstat.CPUSeconds(server.pids()...), time.Now()
		for worker := range workers {
			group.Go(func() error { return work(ctx, worker%hubPartitions) })
		}
		if err := group.Wait(); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		var events float64
		for i := range counts {
			events += float64(counts[i].Load())
		}
		sample[key], sample[key+"-cpu"] = events/time.Since(began).Seconds(), (procstat.CPUSeconds(server.pids()...)-used)*1e6/events
		return nil
	}
	body := make([]byte, amqpBodySize)
	_, _ = rand.Read(body)
	if err := timed("intake", hubSenders, func(ctx context.Context, partition int) error {
		end := time.Now().Add(b.Duration(intake))
		sendBatch, err := server.appender(ctx, name, partition)
		for err == nil && time.Now().Before(end) {
			err = sendBatch(body)
			counts[partition].Add(amqpBatchSize)
		}
		return err
	}); err != nil {
		return sample, err
	}
	err = timed("replay", hubPartitions, func(ctx context.Context, partition int) error {
		return server.replay(ctx, name, partition, counts[partition].Load())
	})
	sample["ratio"] = sample["replay"] / sample["intake"]
	return sample, err
}

func checkReplayed(want, sequence int64, size int) error {
	if sequence != want || size != amqpBodySize {
		return fmt.Errorf("got event %d with %d bytes in place of event %d", sequence, size, want)
	}
	return nil
}
