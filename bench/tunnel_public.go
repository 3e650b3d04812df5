package main

import "strconv"

// TunnelPort measures a public TCP port: an agent at one end only.
func (Suites) TunnelPort(b *Bench) {
	backend, entrance := startTunnelBackend(b), b.FreeAddress()
	port := strconv.Itoa(entrance.Port)
	node := loopbackSites().startNode(b, "--public-ports", port+"-"+port)
	expose := node.Operator.Serve("expose", "bench", backend, "--public", "--port", port)
	public := tunnel{entrance.String(), node.PID(), []int{expose.PID()}}
	results := b.Measure(append(tunnelPeers(b, backend, false), public.contender(b, viaRelay, ""))...)

	figures := tunnelFigures(results[viaRelay], nil)
	for i, figure := range figures {
		switch figure.Key {
		case "up_1_mb_s", "down_1_mb_s":
			figures[i].Targets = map[string]float64{peerSSH: 1.5}
		case "relay_peak_rss_mb": // sshd's counts shared pages once for each process
		default:
			figures[i].Targets = map[string]float64{peerSSH: 1}
		}
	}
	b.Report(Table{
		Title: "Public TCP port", Subject: viaRelay, Peers: []string{peerSSH, peerFrp, peerFrpNoMux}, Figures: figures,
		Method: "`expose --public --port`, beside `ssh -R` and frp's tcp. " + tunnelMethod,
	}, results)
}
