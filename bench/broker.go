package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"example.com/halfway/internal/heap"
)

// brokerCaseVariable names the case that a child process runs. Each case has a
// process and a store to itself, so that its memory and CPU time are its own.
const (
	brokerCaseVariable   = "HALFWAY_BENCH_BROKER_CASE"
	brokerFolderVariable = "HALFWAY_BENCH_BROKER_FOLDER"
	brokerSampleFile     = "sample.json"

	brokerBare    = "bare store"
	brokerQueue   = "one queue"
	brokerBacklog = "100 queues, 1M backlog"
	brokerOneSub  = "1 subscription"
	brokerManySub = "2,000 subscriptions"
)

// Broker measures the broker's core on the embedded store, with no protocol.
func (Suites) Broker(b *Bench) {
	cases := []struct {
		name string
		run  func(b *Bench, folder string) Sample
	}{
		{brokerBare, brokerBareCase},
		{brokerQueue, brokerQueueCase},
		{brokerBacklog, brokerBacklogCase},
		{brokerOneSub, func(b *Bench, folder string) Sample { return brokerTopicCase(b, folder, 1) }},
		{brokerManySub, func(b *Bench, folder string) Sample { return brokerTopicCase(b, folder, 2000) }},
	}
	var contenders []Contender
	for _, c := range cases {
		if folder := os.Getenv(brokerFolderVariable); os.Getenv(brokerCaseVariable) == c.name {
			go heap.Pace(b.Context()) // as a node does
			text, err := json.Marshal(c.run(b, filepath.Join(folder, "store")))
			b.Must(err)
			b.Must(os.WriteFile(filepath.Join(folder, brokerSampleFile), text, 0o600))
			return
		}
		contenders = append(contenders, Contender{c.name, func() (Sample, error) { return brokerRunChild(b, c.name) }})
	}
	brokerReport(b, b.Measure(contenders...))
}

func brokerRunChild(b *Bench, name string) (sample Sample, _ error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	folder := b.TempDir()
	defer os.RemoveAll(folder)
	child := exec.CommandContext(b.Context(), program, "-scale", fmt.Sprint(b.Scale), b.Name())
	child.Env = append(os.Environ(), brokerCaseVariable+"="+name, brokerFolderVariable+"="+folder)
	if output, err := child.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	text, err := os.ReadFile(filepath.Join(folder, brokerSampleFile))
	if err != nil {
		return nil, err
	}
	return sample, json.Unmarshal(text, &sample)
}

func brokerReport(b *Bench, results Results) {
	rate := func(peer string, target float64) Figure {
		return Figure{Key: "rate", Name: "Throughput", Unit: "messages/s", Targets: map[string]float64{peer: target}}
	}
	cpu := Figure{Key: "cpu", Name: "CPU per message", Unit: "µs", LowerIsBetter: true}
	b.Report(Table{
		Title: "Broker core",
		Method: "Messages of 1 kB are sent, received under a lock and completed, each by a call of its own, with 2,000 under way; " +
			"every send and completion is synced before it is confirmed. The bare store appends and deletes the same bodies in " +
			"synced batches of 64, 256 or 1,000, whichever is fastest.",
		Subject: brokerQueue, Peers: []string{brokerBare},
		Figures: []Figure{rate(brokerBare, 0.7), cpu, {Key: "allocations", Name: "Allocations per message", LowerIsBetter: true}},
	}, results)
	b.Report(Table{
		Title: "Broker core with a backlog",
		Method: "The same, spread over 100 queues that hold a million messages, so that every body is read back from the store. " +
			"Memory is the peak of the process while it fills, runs and restarts. The restart is of the store and the broker, with files in the page cache.",
		Subject: brokerBacklog, Peers: []string{brokerQueue},
		Figures: []Figure{
			rate(brokerQueue, 0.5), cpu,
			{Key: "memory", Name: "Peak memory", Unit: "MB", LowerIsBetter: true, Bound: 500},
			{Key: "restart", Name: "Restart", Unit: "s", LowerIsBetter: true, Bound: 5},
		},
	}, results)
	cpu.Targets = map[string]float64{brokerOneSub: 0.5}
	b.Report(Table{
		Title:   "Topic with equality filters",
		Method:  "The same, through a topic whose subscriptions each have the SQL filter `tenant = '…'`. One of them matches.",
		Subject: brokerManySub, Peers: []string{brokerOneSub},
		Figures: []Figure{rate(brokerOneSub, 0.5), cpu},
	}, results)
}
