package main

import (
	"time"

	"example.com/halfway/test/tools/procstat"
)

// Footprint measures what an idle node and idle agents cost.
func (Suites) Footprint(b *Bench) {
	const idleTime = time.Second
	backend := startTunnelBackend(b)
	node := loopbackSites().startNode(b)
	results := b.Measure(Contender{viaRelay, func() (Sample, error) {
		node.Stop()
		started := time.Now()
		node.Restart()
		sample := Sample{"ready": float64(time.Since(started).Milliseconds())}
		expose := node.Operator.Serve("expose", "bench", backend)
		defer expose.Stop()
		connect := node.Operator.Serve("connect", "bench")
		defer connect.Stop()
		time.Sleep(idleTime)
		for key, pid := range map[string]int{"node": node.PID(), "expose": expose.PID(), "connect": connect.PID()} {
			sample[key], sample[key+"_own"] = procstat.RSS(pid)/1e6, procstat.OwnRSS(pid)/1e6
		}
		return sample, nil
	}})
	b.Report(Table{
		Title: "Footprint", Subject: viaRelay,
		Method: "Resident memory a second after starting, including the binary's pages, which processes share and the kernel can drop. Readiness is polled every 20 ms.",
		Figures: []Figure{
			{Key: "ready", Name: "Node, from start to ready", Unit: "ms", LowerIsBetter: true, Bound: 300},
			{Key: "node", Name: "Idle node", Unit: "MB", LowerIsBetter: true, Bound: 50},
			{Key: "expose", Name: "Idle `expose`", Unit: "MB", LowerIsBetter: true, Bound: 20},
			{Key: "connect", Name: "Idle `connect`", Unit: "MB", LowerIsBetter: true, Bound: 20},
			{Key: "node_own", Name: "Idle node, less the binary", Unit: "MB"},
			{Key: "expose_own", Name: "Idle `expose`, less the binary", Unit: "MB"},
		},
	}, results)
}
