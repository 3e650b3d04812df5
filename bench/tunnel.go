package main

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"example.com/halfway/test/tools/tunnelload/load"
)

// The contenders of the tunnel suites.
const (
	viaRelay     = "Halfway"
	viaWebSocket = "Halfway, WebSocket"
	viaDirect    = "Halfway, direct"
	peerSSH      = "OpenSSH"
	peerFrp      = "frp"
	peerFrpNoMux = "frp, tcpMux off"
)

const (
	tunnelCaseTime  = 500 * time.Millisecond
	tunnelMainCases = `^(up|down)_|^ping_1$`
	tunnelMethod    = "Client, tunnel and backend share the machine's cores over loopback, so the figures show CPU cost. " +
		"A round trip is a 64-byte echo. OpenSSH and frp encrypt with AES-GCM and do not compress."
)

// Tunnel measures private tunnels: an agent at each end.
func (Suites) Tunnel(b *Bench) {
	backend, sites := startTunnelBackend(b), loopbackSites()
	relayed, _ := sites.halfway(b, backend, "--no-direct")
	websocket, _ := sites.halfway(b, backend, "--no-direct", "--transport", "websocket")
	results := b.Measure(append(tunnelPeers(b, backend, true),
		relayed.contender(b, viaRelay, ""), websocket.contender(b, viaWebSocket, tunnelMainCases))...)

	against := func(ssh, frp float64) map[string]float64 {
		return map[string]float64{peerSSH: ssh, peerFrp: frp, peerFrpNoMux: frp}
	}
	peers := []string{peerSSH, peerFrp, peerFrpNoMux}
	b.Report(Table{
		Title: "Private tunnel, relayed", Subject: viaRelay, Peers: peers,
		Method: "`expose` and `connect` with `--no-direct`, beside `ssh -R` plus `ssh -L` and frp's stcp. " + tunnelMethod,
		Figures: tunnelFigures(results[viaRelay], map[string]map[string]float64{
			"up_1_mb_s": against(2, 2), "down_1_mb_s": against(2, 2), "up_8_mb_s": against(2, 1.5), "down_8_mb_s": against(2, 1.5),
			"ping_1_p50_us": {peerSSH: 1}, "ping_64_per_s": against(2, 1.5), "connect_16_per_s": against(2, 1.5),
			"down_1_relay_cpu_s_gb": against(5, 1.5),
		}),
	}, results)

	level := map[string]float64{peerSSH: 1}
	b.Report(Table{
		Title: "Private tunnel, relayed over WebSocket", Subject: viaWebSocket, Peers: peers,
		Method: "The same with `--transport websocket`, the fallback where only HTTP passes.",
		Figures: tunnelFigures(results[viaWebSocket], map[string]map[string]float64{
			"up_1_mb_s": level, "down_1_mb_s": level, "up_8_mb_s": level, "down_8_mb_s": level,
		}),
	}, results)
}

// TunnelDirect measures a private tunnel whose agents reach each other over TCP.
func (Suites) TunnelDirect(b *Bench) {
	backend := startTunnelBackend(b)
	direct, connect := loopbackSites().halfway(b, backend)
	_, err := load.Run(direct.entrance, load.Plan{Duration: time.Millisecond, Only: regexp.MustCompile(`ping_1`)})
	b.Must(err)
	awaitDirect(connect)

	ssh := loopbackSites().openSSH(b, backend, true)
	results := b.Measure(direct.contender(b, viaDirect, tunnelMainCases), ssh.contender(b, peerSSH, tunnelMainCases))
	delete(results[viaDirect], "down_1_relay_cpu_s_gb") // the node is idle
	delete(results[viaDirect], "relay_peak_rss_mb")
	b.Report(Table{
		Title: "Private tunnel, direct TCP", Subject: viaDirect, Peers: []string{peerSSH},
		Method:  "`expose` and `connect` once their link has gone direct, beside `ssh -R` plus `ssh -L`. " + tunnelMethod,
		Figures: tunnelFigures(results[viaDirect], nil),
	}, results)
}

// TunnelTenfold measures a private tunnel with ten times the usual connections.
func (Suites) TunnelTenfold(b *Bench) {
	backend := startTunnelBackend(b)
	relayed, _ := loopbackSites().halfway(b, backend, "--no-direct")
	plan := load.Plan{Duration: b.Duration(2 * tunnelCaseTime), Only: regexp.MustCompile(`_(8|16|64)$`), Crowd: 10}
	b.Report(Table{
		Title: "Private tunnel, ten times the connections", Subject: viaRelay, Peers: []string{peerSSH}, Method: "Relayed, as in the first table.",
		Figures: []Figure{
			{Key: "up_8_mb_s", Name: "Upload, 80 streams", Unit: "MB/s"},
			{Key: "down_8_mb_s", Name: "Download, 80 streams", Unit: "MB/s"},
			{Key: "ping_64_per_s", Name: "Round trips, 640 connections", Unit: "1/s"},
			{Key: "connect_16_per_s", Name: "New connections, 160 at a time", Unit: "1/s"},
			{Key: "all_peak_rss_mb", Name: "Peak memory of the whole tunnel", Unit: "MB", LowerIsBetter: true},
		},
	}, b.Measure(relayed.following(viaRelay, plan), loopbackSites().openSSH(b, backend, true).following(peerSSH, plan)))
}

func startTunnelBackend(b *Bench) string {
	backend, err := load.Serve("127.0.0.1:0")
	b.Must(err)
	b.Cleanup(func() { backend.Close() })
	return backend.Addr()
}

func tunnelPeers(b *Bench, backend string, private bool) []Contender {
	peers := []Contender{loopbackSites().openSSH(b, backend, private).contender(b, peerSSH, "")}
	frp := frpTunnels(b, backend, private)
	for _, name := range slices.Sorted(maps.Keys(frp)) {
		peers = append(peers, frp[name].contender(b, name, ""))
	}
	return peers
}

// contender measures the cases of tunnelload that match the pattern.
func (t tunnel) contender(b *Bench, name, cases string) Contender {
	return t.following(name, load.Plan{Duration: b.Duration(tunnelCaseTime), Only: regexp.MustCompile(cases)})
}

func (t tunnel) following(name string, plan load.Plan) Contender {
	plan.Watch = map[string][]int{"relay": {t.relay}, "all": append([]int{t.relay}, t.agents...)}
	return Contender{name, func() (Sample, error) {
		results, err := load.Run(t.entrance, plan)
		return Sample(results), err
	}}
}

// tunnelFigures returns the rows for what was measured, with targets by key.
func tunnelFigures(measured map[string][]float64, targets map[string]map[string]float64) []Figure {
	figures := []Figure{
		{Key: "up_1_mb_s", Name: "Upload, 1 stream", Unit: "MB/s"},
		{Key: "down_1_mb_s", Name: "Download, 1 stream", Unit: "MB/s"},
		{Key: "up_8_mb_s", Name: "Upload, 8 streams", Unit: "MB/s"},
		{Key: "down_8_mb_s", Name: "Download, 8 streams", Unit: "MB/s"},
		{Key: "ping_1_p50_us", Name: "Round trip, median", Unit: "µs", LowerIsBetter: true},
		{Key: "ping_1_p99_us", Name: "Round trip, p99", Unit: "µs", LowerIsBetter: true},
		{Key: "loaded_ping_p99_us", Name: "Round trip beside a download, p99", Unit: "µs", LowerIsBetter: true},
		{Key: "ping_64_per_s", Name: "Round trips, 64 connections", Unit: "1/s"},
		{Key: "fetch_1mb_p50_us", Name: "1 MB on a new connection", Unit: "µs", LowerIsBetter: true},
		{Key: "connect_1_per_s", Name: "New connections, 1 at a time", Unit: "1/s"},
		{Key: "connect_16_per_s", Name: "New connections, 16 at a time", Unit: "1/s"},
		{Key: "down_1_relay_cpu_s_gb", Name: "CPU of the relay", Unit: "s/GB", LowerIsBetter: true},
		{Key: "down_1_all_cpu_s_gb", Name: "CPU of the whole tunnel", Unit: "s/GB", LowerIsBetter: true},
		{Key: "relay_peak_rss_mb", Name: "Peak memory of the relay", Unit: "MB", LowerIsBetter: true},
	}
	for i := range figures {
		figures[i].Targets = targets[figures[i].Key]
	}
	return slices.DeleteFunc(figures, func(f Figure) bool { return measured[f.Key] == nil })
}
