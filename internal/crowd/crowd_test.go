package crowd

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLargestHolderMakesWay(t *testing.T) {
	const limit = 30
	type held struct {
		seat      *Seat
		namespace string
		party     int
		idle      bool
	}
	random, c := rand.New(rand.NewPCG(1, 2)), New(limit)
	skewed := func(n int) int { return 1 + random.IntN(1+random.IntN(n)) }
	var model []*held // in the order of their last marking
	// mayLose: h is of the largest holder within the largest namespace, or within the largest party.
	mayLose := func(h *held) bool {
		counts := map[held]int{}
		for _, o := range model {
			counts[held{namespace: o.namespace}]++
			counts[held{party: o.party}]++
			counts[held{namespace: o.namespace, party: o.party}]++
		}
		own, most := counts[held{namespace: h.namespace, party: h.party}], slices.Max(slices.Collect(maps.Values(counts)))
		return slices.ContainsFunc([]held{{namespace: h.namespace}, {party: h.party}}, func(g held) bool {
			return counts[g] == most && !slices.ContainsFunc(model, func(o *held) bool {
				other := counts[held{namespace: o.namespace, party: o.party}]
				return (o.namespace == g.namespace || o.party == g.party) && (other > own || other == own && o.idle && !h.idle)
			})
		})
	}
	for range 20_000 {
		switch action, i := random.IntN(11), random.IntN(max(len(model), 1)); {
		case action < 6 || len(model) == 0:
			h := &held{namespace: strconv.Itoa(skewed(6)), party: skewed(8)}
			h.seat = c.Admit(h.namespace, Port(h.party), func() {
				same := func(o *held) bool { return o.namespace == h.namespace && o.party == h.party }
				first := slices.IndexFunc(model, func(o *held) bool { return same(o) && o.idle })
				if first < 0 {
					first = slices.IndexFunc(model, same)
				}
				if len(model) != limit || !mayLose(h) || model[first] != h {
					t.Fatalf("party %d in namespace %s lost the wrong seat", h.party, h.namespace)
				}
				model = slices.Delete(model, first, first+1)
				h.seat.Leave()
				h.seat.Mark(true)
				h.seat.Charge("another")
			})
			model = append(model, h)
		case action < 8:
			model[i].seat.Leave()
			model = slices.Delete(model, i, i+1)
		default:
			h := model[i]
			h.idle = action == 8
			if h.seat.Mark(h.idle); action == 10 {
				h.namespace = strconv.Itoa(skewed(6))
				h.seat.Charge(h.namespace)
			}
			model = append(slices.Delete(model, i, i+1), h)
		}
		if c.Seated() != len(model) || len(model) > limit {
			t.Fatalf("%d are seated, and %d in the model", c.Seated(), len(model))
		}
	}
	for _, h := range model {
		h.seat.Leave()
	}
	if c.Evicted() == 0 || len(c.holders)+len(c.groups)+len(c.largest) > 0 {
		t.Errorf("%d were evicted; %d holders and %d groups are left", c.Evicted(), len(c.holders), len(c.groups))
	}
}

func TestAmongEqualsTheOldestMakesWay(t *testing.T) {
	c := New(3)
	var cut []int
	for i := range 7 {
		c.Admit("a", Port(i), func() { cut = append(cut, i) })
	}
	if !slices.Equal(cut, []int{0, 1, 2, 3}) {
		t.Errorf("they were cut in the order %v", cut)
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
		defer New(1).Admit("a", Port(1), nil).Watch(0, used, func() { t.Error("it expired with no limit") })()
		defer New(1).Admit("a", Port(1), nil).Watch(time.Minute, used, func() { expired <- time.Since(start) })()
		if after := <-expired - time.Hour; after < time.Minute || after > 70*time.Second {
			t.Errorf("it expired %s after its last use", after)
		}
	})
}
