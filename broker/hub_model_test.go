package broker

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store/pebblestore"
)

// Appends of all sizes, trims and restarts at random; then every kind of seek
// must agree with a search through a plain list.
func TestSeeksAgreeWithAList(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		const retention = 10 * time.Second
		r.create("h", Hub, Settings{Partitions: 1, Retention: retention})
		random := rand.New(rand.NewPCG(7, 0))
		var log []Event
		var offset int64
		for step := range 500 {
			for range 1 + random.IntN(4) {
				var batch Batch
				for range 1 + random.IntN([]int{1, 1, 5, 90}[random.IntN(4)]) {
					m := text(fmt.Sprint(len(log), strings.Repeat("x", random.IntN([]int{10, 10, 2000, 2000 + step%50/49*90_000}[random.IntN(4)]))))
					batch.Events = append(batch.Events, m)
					event := Event{*m, offset}
					event.Sequence, event.EnqueuedAt = int64(len(log)), time.Now().UTC()
					log, offset = append(log, event), offset+int64(frameHeader+m.Size())
				}
				r.ok(r.hub().AppendAsync(nil, batch))
			}
			if r.sleep(time.Duration(random.IntN(3)*random.IntN(150)) * time.Millisecond); step%60 == 59 {
				r.restart()
			}
			first := must(r.hub().PartitionInfo(0)).First
			if first > 0 && time.Since(log[first-1].EnqueuedAt) < retention || time.Since(log[first].EnqueuedAt) > retention*11/10 {
				r.Fatalf("step %d: the log starts at event %d, which is %v old", step, first, time.Since(log[first].EnqueuedAt))
			}
			if step%3 == 0 {
				r.checkSeeks(log[first:], log[max(first-50, 0):][random.IntN(len(log[max(first-50, 0):]))])
			}
		}
		r.sleep(2 * retention)
		keys, _ := r.stored("l")
		r.equal("keys once all has expired", keys, 0)
	})
}

func (r *rig) checkSeeks(log []Event, to Event) {
	for _, seek := range []struct {
		from  Position
		holds func(Event) bool
	}{
		{AtSequence(to.Sequence), func(e Event) bool { return e.Sequence >= to.Sequence }},
		{AtOffset(to.Offset), func(e Event) bool { return e.Offset >= to.Offset }},
		{AtOffset(to.Offset).After(), func(e Event) bool { return e.Offset > to.Offset }},
		{AtTime(to.EnqueuedAt), func(e Event) bool { return !e.EnqueuedAt.Before(to.EnqueuedAt) }},
		{AtTime(to.EnqueuedAt).After(), func(e Event) bool { return e.EnqueuedAt.After(to.EnqueuedAt) }},
	} {
		var want []Event
		if at := slices.IndexFunc(log, seek.holds); at >= 0 {
			want = log[at:min(at+150, len(log))]
		}
		reader := must(r.hub().Open(ReadOptions{From: seek.from}))
		for read := 1; read > 0; {
			read = must(reader.Read(r.ctx, max(len(want), 1), func(e *Event) bool {
				if len(want) == 0 || e.Sequence != want[0].Sequence || e.Offset != want[0].Offset || !e.EnqueuedAt.Equal(want[0].EnqueuedAt) ||
					!bytes.Equal(e.Body, want[0].Body) {
					r.Fatalf("from %+v: got event %d at offset %d, with %d left to come", seek.from, e.Sequence, e.Offset, len(want))
				}
				want = want[1:]
				return true
			}))
			if len(want) == 0 {
				break
			}
		}
		reader.Close()
		r.equal(fmt.Sprintf("events not read from %+v", seek.from), len(want), 0)
	}
}

// follow reads a partition until ctx ends, or to the end if it has.
func follow(ctx context.Context, h *EventHub, partition int, visit func(*Event)) {
	reader := must(h.Open(ReadOptions{Partition: partition}))
	defer reader.Close()
	for {
		if must(reader.Read(context.Background(), 70, func(e *Event) bool { visit(e); return true })) > 0 {
			continue
		}
		select {
		case <-reader.Changed():
		case <-ctx.Done():
			return
		}
	}
}

// Each partition's sender numbers its events, in batches of three. After a power
// cut a log must be whole batches in order, as far as any was acknowledged or read.
func TestPowerCutsLoseNoEvent(t *testing.T) {
	t.Parallel()
	const partitions, batchSize = 3, 3
	body := func(n int64) string { return fmt.Sprint(n, strings.Repeat(".", int(n%7*n%3000))) }
	disk, random := pebblestore.NewMemory(), rand.New(rand.NewPCG(9, 0))
	b, stop := openOn(disk, bare)
	must(b.Create(t.Context(), names.MustParse("h"), Hub, Settings{Partitions: partitions}))
	var promised [partitions]int64
	for round := range 15 {
		h := must(must(b.Entity(names.MustParse("h"))).Hub())
		ctx, cancel := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		var acknowledged, seen [partitions]atomic.Int64
		for p := range partitions {
			next := must(h.PartitionInfo(p)).Last.Sequence + 1
			if next < promised[p] || next%batchSize != 0 {
				t.Fatalf("round %d: partition %d has %d events, of %d that were promised", round, p, next, promised[p])
			}
			workers.Go(func() {
				for window := make(chan struct{}, 8); ctx.Err() == nil; next += batchSize {
					window <- struct{}{}
					end, events := next+batchSize, []*message.Message{text(body(next)), text(body(next + 1)), text(body(next + 2))}
					must(0, h.AppendAsync(func(err error) { acknowledged[p].Store(must(end, err)); <-window }, Batch{Partition: p, Events: events}))
				}
			})
			workers.Go(func() {
				follow(ctx, h, p, func(e *Event) {
					if want := seen[p].Add(1) - 1; e.Sequence != want || string(e.Body) != body(want) {
						t.Errorf("round %d: partition %d has event %d, %.20s, in place of %d", round, p, e.Sequence, e.Body, want)
					}
				})
			})
		}
		for goal := promised[0] + 10 + random.Int64N(200); seen[0].Load() < goal; {
			time.Sleep(time.Millisecond)
		}
		for p := range promised {
			promised[p] = max(acknowledged[p].Load(), seen[p].Load(), promised[p])
		}
		disk = disk.Crash(round%3*40, uint64(round))
		cancel()
		workers.Wait()
		stop()
		b, stop = openOn(disk, bare)
	}
	stop()
}

func TestReadersRaceRetentionAndNeverHang(t *testing.T) {
	t.Parallel()
	const total = 20_000
	b, stop := openOn(pebblestore.NewMemory(), bare)
	defer stop()
	h := must(must(b.Create(t.Context(), names.MustParse("h"), Hub, Settings{Partitions: 1, RetainBytes: 1 << 20})).Hub())
	var readers sync.WaitGroup
	for delay := range 3 {
		readers.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			last := int64(-1)
			follow(ctx, h, 0, func(e *Event) {
				if e.Sequence <= last {
					t.Errorf("event %d came after %d", e.Sequence, last)
				}
				if last = e.Sequence; last == total-1 {
					cancel()
				} else if last%100 == 0 {
					time.Sleep(time.Duration(delay) * time.Millisecond)
				}
			})
		})
	}
	for range total / 50 {
		must(h.Append(t.Context(), textBatch(0, strings.Repeat(strings.Repeat("x", 1000)+" ", 50))))
	}
	readers.Wait()
}
