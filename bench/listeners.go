package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/testbed"
	listener "example.com/halfway/listener-agent"
	"example.com/halfway/test/tools/procstat"
)

// Listeners measures a node that holds many, each with a control channel of its own.
func (Suites) Listeners(b *Bench) {
	const count = 10_000
	node := testbed.StartNode(b)
	idle := procstat.RSS(node.PID())
	endpoints, credentials := make([]*listener.Listener, count), node.Credentials(node.Operator)
	forEach := func(do func(i int) error) {
		var group errgroup.Group
		group.SetLimit(64)
		for i := range endpoints {
			group.Go(func() error { return do(i) })
		}
		b.Must(group.Wait())
	}
	forEach(func(i int) (err error) {
		endpoints[i], err = listener.Listen(b.Context(), credentials, fmt.Sprintf("site/%d/%d", i/100, i), listener.NoDirect())
		return err
	})
	b.Cleanup(func() {
		node.Kill()
		gone, cancel := context.WithCancel(b.Context())
		cancel()
		forEach(func(i int) error {
			endpoints[i].Shutdown(gone)
			return nil
		})
	})
	time.Sleep(2 * time.Second)
	sample := Sample{"memory": (procstat.RSS(node.PID()) - idle) / count / 1e3}

	began := time.Now()
	node.Operator.Run("ls")
	sample["ls"] = float64(time.Since(began).Milliseconds())

	restart := func() (Sample, error) {
		node.Kill()
		began := time.Now()
		node.Restart()
		testbed.Eventually(b, "every listener is back", func() bool {
			return !slices.ContainsFunc(endpoints, func(l *listener.Listener) bool { return !l.Registered() })
		})
		sample["back"] = time.Since(began).Seconds()
		time.Sleep(2 * time.Second) // after which a listener's retries start afresh
		return sample, nil
	}
	b.Report(Table{
		Title: "10,000 listeners on one node", Subject: viaRelay,
		Method: "Only the restart is repeated. Each listener has its own TLS control channel; all run in the benchmark's process, on the node's cores.",
		Figures: []Figure{
			{Key: "memory", Name: "The node's resident memory for each", Unit: "kB", LowerIsBetter: true, Bound: 40},
			{Key: "back", Name: "From restarting after `kill -9` until all are back", Unit: "s", LowerIsBetter: true, Bound: 15},
			{Key: "ls", Name: "`halfway ls` of the whole tree", Unit: "ms", LowerIsBetter: true},
		},
	}, b.Measure(Contender{viaRelay, restart}))
}
