package main

import (
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/nat/rig"
)

const (
	natEndpoint = "bench"
	natRTT      = 40 * time.Millisecond
	// natPatience is how long a pair gets to go direct, if its first attempt fails.
	natPatience = 3 * time.Second
)

// natPair is a consumer's NAT and a listener's.
type natPair [2]natlab.Kind

// Matrix links every pair of NATs, and times how long each takes to go direct.
func (Suites) Matrix(b *Bench) {
	kinds := natlab.Kinds()
	took, results := natTimeAll(b), Results{}
	var names []string
	var rows []Figure
	for _, kind := range kinds {
		names, rows = append(names, string(kind)), append(rows, Figure{Key: string(kind), Name: string(kind), Unit: "ms"})
		results[string(kind)] = map[string][]float64{}
		for _, consumer := range kinds {
			results[string(kind)][string(consumer)] = took[natPair{consumer, kind}]
		}
	}
	b.Report(Table{
		Title: "Time to a direct path, by NAT", Subject: names[0], Peers: names[1:], Figures: rows, NoRatios: true,
		Method: fmt.Sprintf("From the consumer's first route event to its direct one, in Linux NATs with a round trip of %v, "+
			"each making 50 unrelated mappings a second. The row's side connects and the column's listens. "+
			"A dash is a pair that stayed relayed for %v; data crossed in every case.", natRTT, natPatience),
	}, results)
	natSummarise(b, took)
}

func natSummarise(b *Bench, took map[natPair][]float64) {
	kinds := slices.DeleteFunc(natlab.Kinds(), func(kind natlab.Kind) bool { return kind == natlab.UDPBlocked })
	var all []float64
	var direct float64
	for i, one := range kinds {
		for _, other := range kinds[i:] {
			both := slices.Concat(took[natPair{one, other}], took[natPair{other, one}])
			if all = append(all, both...); len(both) == 2*b.Rounds {
				direct++
			}
		}
	}
	if len(all) == 0 {
		b.Fatalf("no pair went direct")
	}
	b.Report(Table{
		Title: "Going direct", Subject: "Halfway",
		Method: "The 21 pairs above that pass UDP. A pair counts if it went direct every time, whichever side listened.",
		Figures: []Figure{
			{Key: "pairs", Name: "Pairs that go direct", Bound: 18},
			{Key: "median", Name: "Median time to direct", Unit: "ms", LowerIsBetter: true, Bound: 500},
			{Key: "longest", Name: "Longest time to direct", Unit: "ms", LowerIsBetter: true, Bound: 3000},
		},
	}, Results{"Halfway": {"pairs": {direct}, "median": all, "longest": {slices.Max(all)}}})
}

// natTimeAll runs a few labs at once, since they mostly wait.
func natTimeAll(b *Bench) map[natPair][]float64 {
	var labs errgroup.Group
	labs.SetLimit(4)
	var mu sync.Mutex
	took := map[natPair][]float64{}
	for _, consumer := range natlab.Kinds() {
		b.Logf("from %s", consumer)
		for _, listener := range natlab.Kinds() {
			labs.Go(func() error {
				pair := natPair{consumer, listener}
				times, err := natTimePair(b, pair)
				mu.Lock()
				defer mu.Unlock()
				took[pair] = times
				return err
			})
		}
	}
	b.Must(labs.Wait())
	return took
}

// natTimePair returns the milliseconds of each round in which pair went direct.
// A pair that does not in its first round gets no more.
func natTimePair(b *Bench, pair natPair) (took []float64, err error) {
	lab := runSuite(b.Context(), b.Name(), b.Settings, func(b *Bench) {
		b.Must(b.Context().Err())
		r := rig.Start(b, natlab.Config{A: pair[0], B: pair[1], RTT: natRTT, Strays: true})
		r.On(natlab.B).Serve("expose", natEndpoint, r.Backend(natlab.B, func(conn net.Conn) { _, _ = io.WriteString(conn, "hello") }))
		for round := 0; round < b.Rounds && (round == 0 || len(took) > 0); round++ {
			consumer := r.Connect(r.Node.Operator, natlab.A, natEndpoint)
			testbed.Eventually(b, "the link is up", func() bool { return consumer.Route() != "" })
			linked := consumer.Routes()[0].At
			testbed.Eventually(b, "the link settles", func() bool { return consumer.Route() == "direct" || time.Since(linked) > natPatience })
			if routes := consumer.Routes(); routes[len(routes)-1].Route == "direct" {
				took = append(took, routes[len(routes)-1].At.Sub(linked).Seconds()*1000)
			}
			conn := consumer.Dial()
			_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
			if got, err := io.ReadAll(conn); string(got) != "hello" {
				b.Fatalf("read %q: %v", got, err)
			}
			_ = conn.Close()
			consumer.Stop()
		}
	})
	if lab.Failed() {
		return nil, fmt.Errorf("could not measure from %s to %s", pair[0], pair[1])
	}
	return took, nil
}
