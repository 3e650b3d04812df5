package main

import (
	"strings"
	"testing"
)

func TestRoundsBecomeRatiosAndVerdicts(t *testing.T) {
	var order string
	contender := func(name string, speeds ...float64) Contender {
		return Contender{name, func() (Sample, error) {
			speed := speeds[strings.Count(order, name)]
			order += name
			return Sample{"speed": speed, "cost": 100 / speed}, nil
		}}
	}
	b := runSuite(t.Context(), "test", Settings{Rounds: 3}, func(b *Bench) {
		targets := map[string]float64{"B": 2}
		b.Report(Table{Title: "T", Method: "M.", Subject: "A", Peers: []string{"B", "absent"}, Figures: []Figure{
			{Key: "speed", Name: "Speed", Unit: "MB/s", Targets: targets, Bound: 500},
			{Key: "cost", Name: "Cost", LowerIsBetter: true, Targets: map[string]float64{"B": 5}},
		}}, b.Measure(contender("A", 400, 1, 900), contender("B", 100, 200, 300)))
	})
	const want = `### T

M.

| Figure | A | B | Target |
|---|--:|--:|---|
| Speed, MB/s | 400 | 200 (2.00x) | 2x B: met; at least 500: **missed** |
| Cost | 0.250 | 0.500 (2.00x) | 5x B: **missed** |
`
	if got := b.tables[0].markdown(); got != want || order != "ABBAAB" {
		t.Errorf("order %s, table:\n%s", order, got)
	}
}

func TestAFailedSuiteCleansUp(t *testing.T) {
	var steps string
	b := runSuite(t.Context(), "test", Settings{}, func(b *Bench) {
		b.Cleanup(func() { steps += "second" })
		b.Cleanup(func() { steps += "first " })
		b.Fatalf("on purpose")
		steps += "unreachable "
	})
	if !b.Failed() || steps != "first second" {
		t.Errorf("failed: %t, steps: %s", b.Failed(), steps)
	}
}
