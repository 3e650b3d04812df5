package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
)

const (
	peerPlain = "plain TCP"
	// labBackend is on the listener's own loopback, in a namespace where no port is taken.
	labBackend = "127.0.0.1:9000"
	labMethod  = " Three network namespaces; the delay is made in user space, which limits every contender's speed."
)

// TunnelDistant measures relayed tunnels over a long round trip.
func (Suites) TunnelDistant(b *Bench) {
	lab := startTunnelLab(b, 100*time.Millisecond)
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
	lab := startTunnelLab(b, 40*time.Millisecond)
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
	lab := startTunnelLab(b, 40*time.Millisecond)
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

// tunnelLab has a backend on host A, and tunnels to it whose entrances are on B.
type tunnelLab struct {
	*natlab.Lab
	b            *Bench
	tunnelload   string
	halfway, ssh string
}

func startTunnelLab(b *Bench, roundTrip time.Duration) *tunnelLab {
	if os.Geteuid() != 0 {
		b.Logf("left out: network namespaces need root")
		return nil
	}
	network, err := natlab.Up(natlab.Config{A: natlab.Open, B: natlab.Open, RTT: roundTrip})
	b.Must(err)
	b.Cleanup(func() { b.Must(network.Close()) })
	lab := &tunnelLab{Lab: network, b: b, tunnelload: testbed.Build(b, "test/tools/tunnelload")}
	backend := testbed.Start(b, lab.Command(natlab.A, lab.tunnelload, "serve", labBackend))
	testbed.Eventually(b, "the backend listens", func() bool { return strings.Contains(backend.Output(), "listening") })

	sites := tunnelSites{lab.Prefix(natlab.Server), lab.Prefix(natlab.A), lab.Prefix(natlab.B), natlab.ServerIP}
	relayed, _ := sites.halfway(b, labBackend, "--no-direct")
	lab.halfway, lab.ssh = relayed.entrance, sites.openSSH(b, labBackend, true).entrance
	return lab
}

func (l *tunnelLab) load(entrance, cases string, d time.Duration) (sample Sample, err error) {
	var log strings.Builder
	command := l.Command(natlab.B, l.tunnelload, "run", "-only", cases, "-d", d.String(), entrance)
	command.Stderr = &log
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &log)
	}
	return sample, json.Unmarshal(output, &sample)
}

// plainPath returns an entrance on B whose connections each cross the lab as one
// unencrypted TCP connection.
func (l *tunnelLab) plainPath() string {
	route, err := l.Dial(natlab.A, "udp", natlab.ServerIP+":9") // sends nothing; tells A's address
	l.b.Must(err)
	defer route.Close()
	far := l.forward(natlab.A, route.LocalAddr().String(), labBackend)
	return l.forward(natlab.B, "127.0.0.1:0", far)
}

func (l *tunnelLab) forward(host natlab.Host, from, to string) string {
	listener, err := l.Listen(host, from)
	l.b.Must(err)
	var copies sync.WaitGroup
	l.b.Cleanup(func() {
		listener.Close()
		copies.Wait()
	})
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // tunnelload notices what is missing
		to.Close()
	}
	copies.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				if !errors.Is(err, net.ErrClosed) {
					l.b.Errorf("plain path: %v", err)
				}
				return
			}
			copies.Go(func() {
				defer near.Close()
				if far, err := l.Dial(host, "tcp", to); err == nil {
					copies.Go(func() { pass(far, near) })
					pass(near, far)
				}
			})
		}
	})
	return listener.Addr().String()
}
