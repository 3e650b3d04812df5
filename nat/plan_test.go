package nat

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func public(port int) netip.AddrPort {
	if port == 0 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(netip.MustParseAddr("198.51.100.2"), uint16(port))
}

func TestClassify(t *testing.T) {
	const own = 5000
	for name, test := range map[string]struct {
		ports [4]int
		want  Mapping
	}{
		"silence":          {[4]int{}, Mapping{Kind: Blocked}},
		"one port answers": {[4]int{0, 6000, 0, 6001}, Mapping{Kind: Unknown, Public: public(6000)}},
		"untranslated":     {[4]int{own, own, 5001, 5001}, Mapping{Kind: Open, Public: public(own)}},
		"cone":             {[4]int{6000, 6000, 9000, 9000}, Mapping{Kind: Cone, Public: public(6000)}},
		"by one":           {[4]int{6000, 6001, 6002, 6003}, Mapping{Counting, public(6000), 6003, 1}},
		"by two, strays":   {[4]int{6000, 6004, 6006, 6012}, Mapping{Counting, public(6000), 6012, 2}},
		"by the most":      {[4]int{6000, 6064, 6128, 6192}, Mapping{Counting, public(6000), 6192, 64}},
		"by more":          {[4]int{6000, 6065, 6130, 6195}, Mapping{Kind: Random, Public: public(6000)}},
		"downward":         {[4]int{6009, 6006, 6003, 6000}, Mapping{Counting, public(6009), 6000, -3}},
		"spare unanswered": {[4]int{6000, 6001}, Mapping{Counting, public(6000), 6001, 1}},
		"random":           {[4]int{51979, 30012, 43798, 2001}, Mapping{Kind: Random, Public: public(51979)}},
		"close by chance":  {[4]int{6000, 6001, 43798, 2001}, Mapping{Kind: Random, Public: public(6000)}},
	} {
		var seen samples
		for i, port := range test.ports {
			seen[i] = public(port)
		}
		if got := classify(seen, func(addr netip.AddrPort) bool { return addr == public(own) }); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}

	pooled := samples{public(6000), netip.MustParseAddrPort("198.51.100.3:6000")}
	if got := classify(pooled, nil); got.Kind != Random {
		t.Errorf("a pool of addresses is %s", got.Kind)
	}
}

// counter models a counting NAT.
type counter struct{ port, step int }

func (c *counter) next() netip.AddrPort {
	c.port += c.step
	return public(c.port)
}

// discoverThenStray classifies a new NAT, then lets it make fewer than width other mappings.
func discoverThenStray(random *rand.Rand, width int) (*counter, Mapping) {
	c := &counter{10000 + random.IntN(40000), (1 + random.IntN(10)) * (1 - 2*random.IntN(2))}
	mapping := classify(samples{c.next(), c.next(), c.next(), c.next()}, nil)
	c.port += random.IntN(width) * c.step
	return c, mapping
}

func TestPredictionToleratesStrays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for trial := range 2000 {
		round := trial % 3
		a, mappingA := discoverThenStray(random, firstWidth<<round)
		b, mappingB := discoverThenStray(random, firstWidth<<round)

		window := makePlan(Mapping{Kind: Cone, Public: public(7000)}, mappingA, round)
		if next := public(a.port + a.step); !slices.Contains(window.targets, next) {
			t.Fatalf("the window for %+v misses %v", mappingA, next)
		}

		fanA, fanB := makePlan(mappingA, mappingB, round), makePlan(mappingB, mappingA, round)
		reaches := func(c *counter, own, peer plan) (met bool) {
			for range own.sockets {
				met = c.next() == peer.aim || met
			}
			return met
		}
		if !reaches(a, fanA, fanB) || !reaches(b, fanB, fanA) {
			t.Fatalf("the fans of %+v and %+v do not meet", mappingA, mappingB)
		}
	}
}

func TestBothSidesPlanTheSameMethod(t *testing.T) {
	kinds := []Kind{Blocked, Unknown, Open, Cone, Counting, Random}
	for _, a := range kinds {
		for _, b := range kinds {
			mappingA, mappingB := Mapping{a, public(6000), 6003, 1}, Mapping{b, public(7000), 7003, 1}
			if ab, ba := makePlan(mappingA, mappingB, 0), makePlan(mappingB, mappingA, 0); ab.method != ba.method {
				t.Errorf("%s plans %s and %s plans %s", a, ab.method, b, ba.method)
			}
		}
	}
}
