package crowd

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLargestHolderMakesWay(t *testing.T) {
	const limit = 30
	type held struct {
		seat  *Seat
		party int
		idle  bool
	}
	random, c := rand.New(rand.NewPCG(1, 2)), New(limit)
	var model []*held // in the order of their last marking
	for range 20_000 {
		switch action, i := random.IntN(10), random.IntN(max(len(model), 1)); {
		case action < 6 || len(model) == 0:
			h := &held{party: random.IntN(1 + random.IntN(12))}
			h.seat = c.Admit(Port(h.party), func() {
				counts := map[int]int{}
				for _, other := range model {
					counts[other.party]++
				}
				first := slices.IndexFunc(model, func(o *held) bool { return o.party == h.party && o.idle })
				if first < 0 {
					first = slices.IndexFunc(model, func(o *held) bool { return o.party == h.party })
				}
				if len(model) != limit || counts[h.party] != slices.Max(slices.Collect(maps.Values(counts))) || model[first] != h {
					t.Fatalf("party %d lost the wrong seat among %v", h.party, counts)
				}
				model = slices.Delete(model, first, first+1)
				h.seat.Leave()
				h.seat.Mark(true)
			})
			model = append(model, h)
		case action < 8:
			model[i].seat.Leave()
			model = slices.Delete(model, i, i+1)
		default:
			h := model[i]
			h.idle = random.IntN(2) == 0
			h.seat.Mark(h.idle)
			model = append(slices.Delete(model, i, i+1), h)
		}
		if c.Seated() != len(model) || len(model) > limit {
			t.Fatalf("%d are seated, and %d in the model", c.Seated(), len(model))
		}
	}
	if c.Evicted() == 0 {
		t.Error("the crowd was never full")
	}
}

func TestOneSiteIsOneParty(t *testing.T) {
	party := func(text string) Party { return Address(netip.MustParseAddr(text)) }
	if party("2001:db8::1") != party("2001:db8::2") || party("2001:db8::1") == party("2001:db8:0:1::1") ||
		party("::ffff:192.0.2.1") != party("192.0.2.1") || party("::ffff:192.0.2.1") == party("::ffff:192.0.2.2") {
		t.Error("addresses are grouped wrongly")
	}
}

func TestWatchExpiresOnlyTheUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, expired := time.Now(), make(chan time.Duration, 1)
		used := func() bool { return time.Since(start) <= time.Hour }
		defer New(1).Admit(Port(1), nil).Watch(0, used, func() { t.Error("it expired with no limit") })()
		defer New(1).Admit(Port(1), nil).Watch(time.Minute, used, func() { expired <- time.Since(start) })()
		if after := <-expired - time.Hour; after < time.Minute || after > 70*time.Second {
			t.Errorf("it expired %s after its last use", after)
		}
	})
}
