package hubs_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
)

func TestKillingTheNodeLosesNothing(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { killWhileSending(start(t)) })
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		killWhileSending(withHub(t, testbed.StartNode(t, "--store", pgtest.Start(t).NewDatabase())))
	})
}

// Each partition's sender numbers its events, so a log must read 0, 1, 2 and so
// on, in whole batches, at least as far as was acknowledged.
func killWhileSending(r rig) {
	const batchSize = 20
	numbers := func(from, to int64) (bodies []string) {
		for n := from; n < to; n++ {
			bodies = append(bodies, fmt.Sprint(n))
		}
		return bodies
	}
	var acknowledged [4]atomic.Int64
	for range 3 {
		var senders sync.WaitGroup
		var batches atomic.Int64
		for _, p := range r.state().Hub.Partitions {
			producer := r.producer()
			senders.Go(func() {
				for next := p.Last + 1; r.send(producer, to(fmt.Sprint(p.ID)), numbers(next, next+batchSize)...) == nil; next += batchSize {
					acknowledged[p.ID].Store(next + batchSize)
					batches.Add(1)
				}
			})
		}
		testbed.Eventually(r, "many batches are in", func() bool { return batches.Load() > 100 })
		r.node.Kill()
		senders.Wait()
		r.node.Restart()
		for _, p := range r.state().Hub.Partitions {
			if p.Events < acknowledged[p.ID].Load() || p.Events%batchSize != 0 {
				r.Fatalf("partition %d has %d events, of %d acknowledged", p.ID, p.Events, acknowledged[p.ID].Load())
			}
		}
	}
	for _, p := range r.state().Hub.Partitions {
		if p.Events > 0 {
			r.receive(r.reader(defaultGroup, fmt.Sprint(p.ID), fromStart()), numbers(0, p.Events)...)
		}
	}
}

// storeBytes leaves out the space that the store keeps in reserve.
func (r rig) storeBytes() (size int64) {
	_ = filepath.WalkDir(r.node.DataDir, func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && entry.Name() != "BALLAST" { // else it has just been deleted
			size += info.Size()
		}
		return nil
	})
	return size
}

func TestRetentionGivesTheDiskBack(t *testing.T) {
	r := start(t)
	const total = 200 << 20
	body := make([]byte, 10<<10)
	_, _ = rand.Read(body)
	producer, batch := r.producer(), slices.Repeat([]string{string(body)}, 100)
	options := fromStart()
	options.Prefetch = -1
	slow := r.reader(defaultGroup, "0", options)
	for i := range total / len(body) / len(batch) {
		r.check(r.send(producer, to(fmt.Sprint(i%4)), batch...))
	}
	r.receive(slow, string(body))
	if size := r.storeBytes(); size < total*9/10 {
		t.Fatalf("the store has only %d bytes", size)
	}

	r.cli.Run("hub", "update", hub, "--retention-size", "8MiB")
	testbed.Eventually(t, "the disk has come back", func() bool { return r.storeBytes() < total/4 })
	first := r.state().Hub.Partitions[0].First
	same(r, "where a reader that fell behind goes on", r.receive(slow, string(body))[0].SequenceNumber, first)

	r.cli.Run("hub", "update", hub, "--retention", "1s")
	testbed.Eventually(t, "all has expired", func() bool { return r.state().Counts.Bytes == 0 })
	r.cli.Run("hub", "update", hub, "--retention", "1h")
	r.check(r.send(producer, to("0"), "new"))
	r.receive(slow, "new")
}
