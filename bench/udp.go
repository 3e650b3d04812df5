package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// TunnelUDP measures datagrams through a public port and through `connect`.
func (Suites) TunnelUDP(b *Bench) {
	const viaConnect, noTunnel = "Halfway, connect", "No tunnel"
	backend, port := startUDPEcho(b), strconv.Itoa(b.FreeAddress().Port)
	node := loopbackSites().startNode(b, "--public-ports", port)
	public := node.Operator.Serve("expose", "bench", "udp://"+backend.String(), "--public", "--no-direct")
	contenders := []Contender{
		udpContender(b, viaRelay, public.Address),
		udpContender(b, viaConnect, node.Operator.Serve("connect", "bench", "--no-direct").Address),
		udpContender(b, noTunnel, backend.String()),
	}
	if _, err := exec.LookPath("frps"); err == nil {
		contenders = append(contenders, udpContender(b, peerFrp, startFrpUDP(b, backend.Port)))
	} else {
		b.Logf("frp is left out: frps is not on PATH")
	}
	twice := map[string]float64{peerFrp: 2}
	b.Report(Table{
		Title: "UDP", Subject: viaRelay, Peers: []string{peerFrp, viaConnect, noTunnel},
		Method: "Echoes through `expose --public`, beside frp's udp and a relayed `connect`. OpenSSH carries no UDP. " +
			"Each flow keeps a fixed number of datagrams under way.",
		Figures: []Figure{
			{Key: "one", Name: "Round trips, 1 flow, 1 at a time, 64 bytes", Unit: "1/s", Targets: twice},
			{Key: "window", Name: "Round trips, 1 flow, 32 at a time, 1200 bytes", Unit: "1/s", Targets: twice},
			{Key: "flows", Name: "Round trips, 64 flows, 1 at a time, 64 bytes", Unit: "1/s", Targets: twice},
			{Key: "lost", Name: "Lost in all three", Unit: "%", LowerIsBetter: true},
		},
	}, b.Measure(contenders...))
}

func startUDPEcho(b *Bench) *net.UDPAddr {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	b.Must(err)
	b.Cleanup(func() { conn.Close() })
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFromUDPAddrPort(buffer)
			if err != nil {
				return
			}
			_, _ = conn.WriteToUDPAddrPort(buffer[:n], from) // it counts as lost
		}
	}()
	return conn.LocalAddr().(*net.UDPAddr)
}

func startFrpUDP(b *Bench, backendPort int) string {
	server, entrance := b.FreeAddress(), b.FreeAddress()
	b.Start(commandAt(nil, "frps", "-c", b.WriteFile("frps.toml", fmt.Sprintf("bindAddr = '127.0.0.1'\nbindPort = %d\n", server.Port))))
	b.AwaitPort(server.String())
	// The STUN setting replaces a default that names a public server.
	b.Start(commandAt(nil, "frpc", "-c", b.WriteFile("frpc.toml", fmt.Sprintf(
		"serverAddr = '127.0.0.1'\nserverPort = %d\nnatHoleStunServer = '%s'\n"+
			"[[proxies]]\nname = 'bench'\ntype = 'udp'\nlocalIP = '127.0.0.1'\nlocalPort = %d\nremotePort = %d\n",
		server.Port, server, backendPort, entrance.Port))))
	return entrance.String()
}

// echoLoad counts what became of the datagrams of some flows.
type echoLoad struct{ sent, answered atomic.Int64 }

// run returns the answers a second.
func (l *echoLoad) run(address string, flows, window, size int, d time.Duration) (float64, error) {
	var group errgroup.Group
	start, before := time.Now(), l.answered.Load()
	for flow := range flows {
		datagram := make([]byte, size)
		binary.BigEndian.PutUint64(datagram, uint64(flow))
		group.Go(func() error { return l.flow(address, datagram, window, start.Add(d)) })
	}
	err := group.Wait()
	return float64(l.answered.Load()-before) / time.Since(start).Seconds(), err
}

func (l *echoLoad) flow(address string, datagram []byte, window int, until time.Time) error {
	const givenUp = 200 * time.Millisecond
	conn, err := net.Dial("udp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	answer := make([]byte, len(datagram)+1)
	for underWay := 0; ; underWay = max(underWay-1, 0) {
		now := time.Now()
		for ; underWay < window && now.Before(until); underWay++ {
			if _, err := conn.Write(datagram); err != nil {
				return err
			}
			l.sent.Add(1)
		}
		if underWay == 0 {
			return nil
		}
		conn.SetReadDeadline(now.Add(givenUp))
		switch n, err := conn.Read(answer); {
		case os.IsTimeout(err):
			underWay = 0
		case err != nil:
			return err
		case !bytes.Equal(answer[:n], datagram):
			return fmt.Errorf("a flow got %d bytes that it did not send", n)
		default:
			l.answered.Add(1)
		}
	}
}

func udpContender(b *Bench, name, address string) Contender {
	b.Await(name, func() error {
		rate, err := new(echoLoad).run(address, 1, 1, 64, 10*time.Millisecond)
		if err == nil && rate == 0 {
			err = os.ErrDeadlineExceeded
		}
		return err
	})
	return Contender{name, func() (Sample, error) {
		var load echoLoad
		sample := Sample{}
		for _, c := range []struct {
			key                 string
			flows, window, size int
		}{{"one", 1, 1, 64}, {"window", 1, 32, 1200}, {"flows", 64, 1, 64}} {
			rate, err := load.run(address, c.flows, c.window, c.size, b.Duration(time.Second))
			if sample[c.key] = rate; err != nil {
				return nil, err
			}
		}
		sample["lost"] = 100 * (1 - float64(load.answered.Load())/float64(load.sent.Load()))
		return sample, nil
	}}
}
