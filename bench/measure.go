package main

import (
	"math"
	"slices"
)

// Sample is one measurement of one contender: values by the key of their Figure.
type Sample map[string]float64

// Contender is Halfway in some setting, or a peer.
type Contender struct {
	Name    string
	Measure func() (Sample, error)
}

// Results holds every round's values, by contender and then by key.
type Results map[string]map[string][]float64

// Measure runs each contender once a round. Each round starts with the next one,
// so that a machine whose speed drifts favours none. A contender that fails marks
// the suite as failed; the others go on.
func (b *Bench) Measure(contenders ...Contender) Results {
	results := Results{}
	for _, contender := range contenders {
		results[contender.Name] = map[string][]float64{}
	}
	for round := range b.Rounds {
		b.Logf("round %d of %d", round+1, b.Rounds)
		for i := range contenders {
			b.Must(b.ctx.Err())
			contender := contenders[(round+i)%len(contenders)]
			sample, err := contender.Measure()
			if err != nil {
				b.Errorf("%s: %v", contender.Name, err)
			}
			for key, value := range sample {
				if !math.IsNaN(value) && !math.IsInf(value, 0) {
					results[contender.Name][key] = append(results[contender.Name][key], value)
				}
			}
		}
	}
	return results
}

// Median returns the middle of a contender's values for key, if it has any.
func (r Results) Median(contender, key string) (float64, bool) {
	values := slices.Sorted(slices.Values(r[contender][key]))
	if len(values) == 0 {
		return 0, false
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2, true
}
