package main

import (
	"time"

	"example.com/halfway/internal/natlab"
)

const peerPlain = "plain TCP"

// TunnelDistant measures relayed tunnels over a long round trip.
func (Suites) TunnelDistant(b *Bench) {
	lab := startTunnelLab(b, natlab.Open, 100*time.Millisecond)
	if lab == nil {
		return
	}
	contender := func(name, entrance string) Contender {
		return Contender{name, func() (Sample, error) {
			sample, err := lab.load(entrance, `^(ping|connect)_1$`, 400*time.Millisecond)
			if err != nil {
				return nil, err
			}
			sample["trips"] = sample["connect_1_p50_us"] / sample["ping_1_p50_us"]
			sample["first_ms"] = sample["connect_1_p50_us"] / 1000
			bulk, err := lab.load(entrance, `^down_1$`, b.Duration(2500*time.Millisecond))
			if err != nil {
				return nil, err
			}
			fetch, err := lab.load(entrance, `^fetch_1mb$`, b.Duration(time.Second))
			sample["down_1_mb_s"], sample["fetch_ms"] = bulk["down_1_mb_s"], fetch["fetch_1mb_p50_us"]/1000
			return sample, err
		}}
	}
	b.Report(Table{
		Title: "Private tunnel, 100 ms round trip", Subject: viaRelay, Peers: []string{peerSSH, peerPlain},
		Method: "Either target for the download suffices. Plain TCP opens a connection for each stream, slow start included." + labMethod,
		Figures: []Figure{
			{Key: "down_1_mb_s", Name: "Download, 1 stream", Unit: "MB/s", Targets: map[string]float64{peerSSH: 2, peerPlain: 0.9}},
			{Key: "fetch_ms", Name: "1 MB on a new connection", Unit: "ms", LowerIsBetter: true},
			{Key: "first_ms", Name: "First echo on a new connection", Unit: "ms", LowerIsBetter: true},
			{Key: "trips", Name: "The same", Unit: "round trips", LowerIsBetter: true, Bound: 2},
		},
	}, b.Measure(contender(viaRelay, lab.halfway), contender(peerSSH, lab.ssh), contender(peerPlain, lab.plainPath())))
}

// TunnelNarrow measures what a download does to typing, on a slow line.
func (Suites) TunnelNarrow(b *Bench) {
	lab := startTunnelLab(b, natlab.Open, 40*time.Millisecond)
	if lab == nil {
		return
	}
	b.Must(lab.Narrow(10))
	contender := func(name, entrance string) Contender {
		// Once, before any download has left bytes on the line.
		idle, err := lab.load(entrance, `^ping_1$`, 300*time.Millisecond)
		b.Must(err)
		return Contender{name, func() (Sample, error) {
			sample, err := lab.load(entrance, `^loaded_ping$`, b.Duration(3*time.Second))
			if err != nil {
				return nil, err
			}
			time.Sleep(2 * time.Second) // the line empties
			return Sample{
				"median": sample["loaded_ping_p50_us"] / 1000, "p99": sample["loaded_ping_p99_us"] / 1000,
				"factor": sample["loaded_ping_p50_us"] / idle["ping_1_p50_us"], "bulk": sample["loaded_ping_bulk_mb_s"] * 8,
			}, nil
		}}
	}
	b.Report(Table{
		Title: "Private tunnel, 10 Mbit/s with a download running", Subject: viaRelay, Peers: []string{peerSSH},
		Method: "The idle round trip is 40 ms. Either target for the echo suffices." + labMethod,
		Figures: []Figure{
			{Key: "median", Name: "Echo, median", Unit: "ms", LowerIsBetter: true, Targets: map[string]float64{peerSSH: 2}},
			{Key: "factor", Name: "The same", Unit: "idle round trips", LowerIsBetter: true, Bound: 3},
			{Key: "p99", Name: "Echo, p99", Unit: "ms", LowerIsBetter: true},
			{Key: "bulk", Name: "The download", Unit: "Mbit/s"},
		},
	}, b.Measure(contender(viaRelay, lab.halfway), contender(peerSSH, lab.ssh)))
}

// TunnelLossy measures relayed tunnels on a path that drops packets.
func (Suites) TunnelLossy(b *Bench) {
	lab := startTunnelLab(b, natlab.Open, 40*time.Millisecond)
	if lab == nil {
		return
	}
	b.Must(lab.LoseAll(1))
	contender := func(name, entrance string) Contender {
		return Contender{name, func() (Sample, error) { return lab.load(entrance, `^(down|ping)_1$`, b.Duration(2*time.Second)) }}
	}
	b.Report(Table{
		Title: "Private tunnel, 1% loss", Subject: viaRelay, Peers: []string{peerSSH},
		Method: "The round trip is 40 ms, and each side's path to the relay loses 1% of its packets." + labMethod,
		Figures: []Figure{
			{Key: "down_1_mb_s", Name: "Download, 1 stream", Unit: "MB/s"},
			{Key: "ping_1_p50_us", Name: "Round trip, median", Unit: "µs", LowerIsBetter: true},
		},
	}, b.Measure(contender(viaRelay, lab.halfway), contender(peerSSH, lab.ssh)))
}

// DirectDistant measures direct paths over a long round trip, and under loss.
func (Suites) DirectDistant(b *Bench) {
	for _, c := range []struct {
		carrier string
		kind    natlab.Kind
	}{{"TCP", natlab.Open}, {"QUIC", natlab.PortRestricted}} {
		far, lossy := startTunnelLab(b, c.kind, 100*time.Millisecond), startTunnelLab(b, c.kind, 40*time.Millisecond)
		if far == nil {
			return
		}
		b.Must(lossy.LoseAll(1))
		contender := func(name string, open func(*tunnelLab) (entrance string, stop func())) Contender {
			return Contender{name, func() (Sample, error) {
				entrance, stop := open(far)
				sample, err := far.load(entrance, `^(down_1|fetch_1mb)$`, b.Duration(2500*time.Millisecond))
				if stop(); err != nil {
					return nil, err
				}
				entrance, stop = open(lossy)
				defer stop()
				spoilt, err := lossy.load(entrance, `^down_1$`, b.Duration(8*time.Second))
				sample["fetch_ms"], sample["lossy"] = sample["fetch_1mb_p50_us"]/1000, spoilt["down_1_mb_s"]
				return sample, err
			}}
		}
		b.Report(Table{
			Title: "Private tunnel, direct " + c.carrier + " over a distance", Subject: viaDirect, Peers: []string{peerSSH},
			Method: "Each round starts a new `connect`, and waits until it has gone direct; after that it may move as it likes. OpenSSH keeps its connections." + labMethod,
			Figures: []Figure{
				{Key: "down_1_mb_s", Name: "Download at 100 ms", Unit: "MB/s"},
				{Key: "fetch_ms", Name: "1 MB on a new connection at 100 ms", Unit: "ms", LowerIsBetter: true},
				{Key: "lossy", Name: "8 s of download at 40 ms with 1% loss", Unit: "MB/s"},
			},
		}, b.Measure(contender(viaDirect, (*tunnelLab).goDirect), contender(peerSSH, func(l *tunnelLab) (string, func()) { return l.ssh, func() {} })))
	}
}
