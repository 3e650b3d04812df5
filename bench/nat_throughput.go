package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/nat/rig"
)

// Direct compares the carriers of a link, across NATs.
func (Suites) Direct(b *Bench) {
	const method = "Two hosts behind Linux NATs, with no delay. "
	reachable := rig.Start(b, natlab.Config{A: natlab.PortRestricted, B: natlab.Open})
	hidden := rig.Start(b, natlab.Config{A: natlab.PortRestricted, B: natlab.PortRestricted})
	for _, r := range []*rig.Rig{reachable, hidden} {
		r.On(natlab.B).Serve("expose", natEndpoint, r.LoadBackend(natlab.B))
	}

	const tcp, relayed, punched = "Direct TCP", "Relayed", "Direct QUIC"
	asFast := map[string]float64{relayed: 1}
	b.Report(Table{
		Title: "Carriers", Subject: tcp, Peers: []string{relayed, punched},
		Method: method + "Through both agents; for direct TCP and the relay the listener has a public address.",
		Figures: []Figure{
			{Key: "up_1_mb_s", Name: "Upload, one stream", Unit: "MB/s", Targets: asFast},
			{Key: "down_1_mb_s", Name: "Download, one stream", Unit: "MB/s", Targets: asFast},
			{Key: "ping_1_p50_us", Name: "Round trip", Unit: "µs", LowerIsBetter: true, Targets: asFast},
		},
	}, b.Measure(
		Contender{tcp, natTunnelLoad(b, reachable, "direct")},
		Contender{relayed, natTunnelLoad(b, reachable, "relayed", "--no-direct")},
		Contender{punched, natTunnelLoad(b, hidden, "direct")},
	))

	const ours, stock = "Halfway's socket", "QUIC over ice.Conn"
	testbed.Start(b, hidden.Command(natlab.Server, testbed.Build(b, "test/tools/quicpair"), "-role=stun")).AwaitLog("ready")
	b.Report(Table{
		Title: "QUIC on a punched socket", Subject: ours, Peers: []string{stock},
		Method:  method + "One bare QUIC stream, without agents, with the same socket buffers.",
		Figures: []Figure{{Key: "speed", Name: "One stream", Unit: "MB/s", Targets: map[string]float64{stock: 4}}},
	}, b.Measure(Contender{ours, natBareQUIC(b, hidden, "nat")}, Contender{stock, natBareQUIC(b, hidden, "ice.Conn")}))
}

// natTunnelLoad measures a tunnel that must stay on route.
func natTunnelLoad(b *Bench, r *rig.Rig, route string, flags ...string) func() (Sample, error) {
	consumer := r.Connect(r.Node.Operator, natlab.A, natEndpoint, flags...)
	consumer.AwaitRoute(route)
	events := len(consumer.Routes())
	return func() (sample Sample, err error) {
		output, err := r.Load(natlab.A, "run",
			"-d", b.Duration(time.Second).String(), "-only", "^(up|down|ping)_1$", consumer.Address).Output()
		if routes := consumer.Routes(); err != nil || len(routes) != events {
			return nil, fmt.Errorf("on the routes %v: %w", routes, err)
		}
		return sample, json.Unmarshal(output, &sample)
	}
}

func natBareQUIC(b *Bench, r *rig.Rig, over string) func() (Sample, error) {
	return func() (Sample, error) {
		meet := filepath.Join(b.TempDir(), "meet")
		start := func(host natlab.Host, role string) *testbed.Process {
			return testbed.Start(b, r.Command(host, testbed.Build(b, "test/tools/quicpair"), "-role", role, "-over", over,
				"-meet", meet, "-public", r.RouterIP(host).String(), "-d", b.Duration(2*time.Second).String()))
		}
		receiver := start(natlab.B, "receive")
		defer receiver.Kill()
		receiver.AwaitLog("ready")
		sender := start(natlab.A, "send")
		sender.Wait()
		speed, err := strconv.ParseFloat(strings.TrimSpace(sender.Output()), 64)
		if err != nil {
			return nil, fmt.Errorf("no figure: %s", sender.Log())
		}
		return Sample{"speed": speed}, nil
	}
}
