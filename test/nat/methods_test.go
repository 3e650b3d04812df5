package nat_test

import (
	"fmt"
	"testing"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/nat/rig"
)

// One pair for each method; the benchmarks run them all.
func TestEachMethodGoesDirect(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		method string
		a, b   natlab.Kind
		ipv6   string
	}{
		{"tcp", natlab.Open, natlab.Random, ""},
		{"tcp", natlab.UDPBlocked, natlab.Open, ""},
		{"ice", natlab.PortRestricted, natlab.PortRestricted, ""},
		{"ice", natlab.Random, natlab.Random, "firewalled"},
		{"window", natlab.Sequential, natlab.PortRestricted, ""},
		{"fan", natlab.Step, natlab.Sequential, ""},
		{"birthday", natlab.PortRestricted, natlab.Random, ""},
	} {
		t.Run(fmt.Sprintf("%s from %s to %s", test.method, test.a, test.b), func(t *testing.T) {
			t.Parallel()
			consumer := tunnel(rig.Start(t, natlab.Config{A: test.a, B: test.b, IPv6: test.ipv6, RTT: roundTrip, Strays: true}))
			consumer.AwaitRoute("direct")
			consumer.AwaitLog(fmt.Sprintf(`"method":%q`, test.method))
			checkEchoes(t, consumer)
			if first := consumer.Routes()[0].Route; first != "relayed" {
				t.Errorf("the link began %s", first)
			}
		})
	}
}

func TestManyConsumersGoDirectAtOnce(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, natlab.Config{A: natlab.Random, B: natlab.PortRestricted})
	var consumers []*rig.Consumer
	for range 16 {
		consumers = append(consumers, r.Connect(r.Node.Operator, natlab.A, endpoint))
	}
	listener := expose(r, r.Node.Operator)
	for _, consumer := range consumers {
		consumer.AwaitRoute("direct")
	}
	testbed.Eventually(t, "each link keeps one socket", func() bool { return listener.Descriptors() < 2*len(consumers) })
}

func TestLinksStayRelayed(t *testing.T) {
	t.Parallel()
	block := func(traffic natlab.Traffic) func(*rig.Rig) error {
		return func(r *rig.Rig) error { return r.Block(traffic) }
	}
	lose := func(r *rig.Rig) error { return r.Lose(25) }
	for name, test := range map[string]struct {
		config natlab.Config
		harm   func(*rig.Rig) error
		reason string
	}{
		"hard NATs":   {natlab.Config{A: natlab.Random, B: natlab.Step}, nil, "(random) to the peer's (counting)"},
		"no UDP":      {natlab.Config{A: natlab.FullCone, B: natlab.UDPBlocked}, nil, "(blocked)"},
		"slower":      {natlab.Config{A: natlab.Open, B: natlab.FullCone, Detour: 3 * roundTrip}, nil, "slower than the relay"},
		"lossy":       {natlab.Config{A: natlab.Open, B: natlab.FullCone}, lose, "loses too many packets"},
		"probes only": {natlab.Config{A: natlab.FullCone, B: natlab.FullCone}, block(natlab.DirectData), "carries no data"},
		"and for TCP": {natlab.Config{A: natlab.Open, B: natlab.Open}, block(natlab.DirectData), "carries no data"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, test.config)
			if test.harm != nil {
				r.Must(test.harm(r))
			}
			consumer := tunnel(r)
			checkEchoes(t, consumer)
			consumer.AwaitLog(test.reason)
			checkEchoes(t, consumer)
			if routes := consumer.Routes(); len(routes) != 1 || routes[0].Route != "relayed" {
				t.Errorf("routes: %v", routes)
			}
		})
	}
}
