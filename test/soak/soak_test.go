//go:build linux && amd64

// Package soak_test runs every kind of traffic at once, under every kind of fault.
package soak_test

import (
	"flag"
	"sync"
	"testing"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
)

var (
	seed        = flag.Uint64("seed", 1, "of the faults and the traffic")
	duration    = flag.Duration("duration", time.Minute, "for how long faults go on; each kind happens at least once")
	detectRaces = flag.Bool("detect-races", false, "build the binary with the race detector")
)

// What a process may keep beyond its baseline: pools and caches that have filled.
const (
	spareGoroutines  = 10
	spareDescriptors = 10
	spareHeapKiB     = 16 << 10
	spareDisk        = 96 << 20
	storeCacheKiB    = 64 << 10 // the embedded store's, with its tables in memory
)

func TestSoak(t *testing.T) {
	useProbedBinary(t)
	// Not t.Parallel, which would run only as many at once as there are cores.
	var deployments sync.WaitGroup
	for name, start := range map[string]func(*testing.T) *rig{
		"embedded": startEmbedded,
		"cluster":  startCluster,
		"tcp":      func(t *testing.T) *rig { return startBehindNATs(t, "tcp", natlab.Open) },
		"quic":     func(t *testing.T) *rig { return startBehindNATs(t, "quic", natlab.PortRestricted) },
	} {
		deployments.Go(func() { t.Run(name, func(t *testing.T) { start(t).soak() }) })
	}
	deployments.Wait()
}

func (r *rig) soak() {
	defer r.workers.Wait()
	defer r.stop()
	if r.lab != nil {
		r.held = r.holdTunnel(r.carrier)
		r.transfer()
	} else {
		r.holdTunnel("spliced", "--no-direct")
		r.holdTunnel("websocket", "--no-direct", "--transport", "websocket")
		r.holdTunnel("tcp")
		r.transfer("--no-direct")
		r.browse()
		r.exchangeMessages()
	}
	r.awaitProgress()

	// A node's baseline is taken at work, so that its links are open and its store is loaded.
	var baseline []usage
	for _, node := range r.nodes {
		baseline = append(baseline, usageOf(node.Process))
	}
	for _, a := range r.agents {
		baseline = append(baseline, a.baseline)
	}
	if r.postgres == nil {
		baseline[0].heapKiB += storeCacheKiB
	}
	diskBaseline := r.diskUsed()

	end := time.Now().Add(*duration)
	for round := 0; !r.Failed() && (round == 0 || time.Now().Before(end)); round++ {
		faults := r.faults()
		// Killing a process hides its leaks, so none is killed in the last third.
		if round == 0 || time.Until(end) > *duration/3 {
			faults = append(faults, r.kills()...)
		}
		for _, i := range r.random.Perm(len(faults)) {
			if round == 0 || time.Now().Before(end) {
				faults[i]()
				r.awaitProgress()
			}
		}
	}

	r.announce("stop")
	r.stop()
	r.workers.Wait()
	for _, w := range r.works {
		if w.finish != nil {
			w.finish()
		}
		r.Logf("%s: %d", w.name, w.progress())
	}
	r.web.CloseIdleConnections()
	r.awaitBaseline(baseline)
	testbed.Eventually(r, "the disk is back at its baseline", func() bool { return r.diskUsed() <= diskBaseline+spareDisk })
}

// awaitProgress waits until every kind of traffic flows again.
func (r *rig) awaitProgress() {
	r.Helper()
	r.await(r.works)
}

func (r *rig) await(works []work) {
	r.Helper()
	for _, w := range works {
		before, began := w.progress(), time.Now()
		testbed.Eventually(r, w.name+" makes progress", func() bool { return w.progress() > before })
		if stall := time.Since(began); stall > 3*time.Second {
			r.announce("  %s stalled for %s", w.name, stall.Round(time.Second))
		}
	}
}

func (r *rig) awaitBaseline(baseline []usage) {
	deadline := time.Now().Add(2 * testbed.Patience) // idle connections are kept for a while
	for i, p := range r.processes() {
		before, after := baseline[i], usageOf(p)
		for after.goroutines > before.goroutines+spareGoroutines || after.descriptors > before.descriptors+spareDescriptors || after.heapKiB > before.heapKiB+spareHeapKiB {
			if time.Now().After(deadline) {
				r.Errorf("%s does not return to its baseline:\n%s", p, after.stacks)
				break
			}
			time.Sleep(time.Second)
			after = usageOf(p)
		}
		r.announce("%s: from %s to %s", p, before, after)
		expectSound(r.T, p)
	}
}
