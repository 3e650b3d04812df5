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
	// labBackend is on the listener's own loopback, in a namespace where no port is taken.
	labBackend = "127.0.0.1:9000"
	labMethod  = " Three network namespaces; the delay is made in user space, which limits every contender's speed."
)

// lab is two hosts and a server, each half the round trip from the server.
type lab struct {
	*natlab.Lab
	b *Bench
}

// startLab returns nil if this user cannot have one.
func startLab(b *Bench, kind natlab.Kind, roundTrip time.Duration) *lab {
	if os.Geteuid() != 0 {
		b.Logf("left out: network namespaces need root")
		return nil
	}
	network, err := natlab.Up(natlab.Config{A: kind, B: kind, RTT: roundTrip})
	b.Must(err)
	b.Cleanup(func() { b.Must(network.Close()) })
	return &lab{network, b}
}

func (l *lab) sites() tunnelSites {
	return tunnelSites{l.Prefix(natlab.Server), l.Prefix(natlab.A), l.Prefix(natlab.B), natlab.ServerIP}
}

func (l *lab) listen(host natlab.Host, address string) net.Listener {
	listener, err := l.Listen(host, address)
	l.b.Must(err)
	return listener
}

func (l *lab) dialer(host natlab.Host, address string) func() (net.Conn, error) {
	return func() (net.Conn, error) { return l.Dial(host, "tcp", address) }
}

// detour returns an address on this machine's loopback that leads to another, from B to the server.
func (l *lab) detour(address string) string {
	far := l.forward(l.listen(natlab.Server, natlab.ServerIP+":0"), func() (net.Conn, error) { return net.Dial("tcp", address) })
	near, err := net.Listen("tcp", "127.0.0.1:0")
	l.b.Must(err)
	return l.forward(near, l.dialer(natlab.B, far))
}

// forward joins each of listener's connections to one from dial, and returns its address.
func (l *lab) forward(listener net.Listener, dial func() (net.Conn, error)) string {
	var copies sync.WaitGroup
	l.b.Cleanup(func() {
		listener.Close()
		copies.Wait()
	})
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // the load notices what is missing
		to.Close()
	}
	copies.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				if !errors.Is(err, net.ErrClosed) {
					l.b.Errorf("forwarding: %v", err)
				}
				return
			}
			copies.Go(func() {
				defer near.Close()
				if far, err := dial(); err == nil {
					copies.Go(func() { pass(far, near) })
					pass(near, far)
				}
			})
		}
	})
	return listener.Addr().String()
}

// tunnelLab has a backend on host A, and tunnels to it whose entrances are on B.
type tunnelLab struct {
	*lab
	tunnelload   string
	consumer     testbed.Client
	halfway, ssh string
}

func startTunnelLab(b *Bench, kind natlab.Kind, roundTrip time.Duration) *tunnelLab {
	l := &tunnelLab{lab: startLab(b, kind, roundTrip), tunnelload: testbed.Build(b, "test/tools/tunnelload")}
	if l.lab == nil {
		return nil
	}
	backend := testbed.Start(b, l.Command(natlab.A, l.tunnelload, "serve", labBackend))
	testbed.Eventually(b, "the backend listens", func() bool { return strings.Contains(backend.Output(), "listening") })

	sites := l.sites()
	listener := sites.startNode(b).Operator
	l.consumer = listener
	listener.Prefix, l.consumer.Prefix = sites.listener, sites.consumer
	listener.Serve("expose", "bench", labBackend)
	l.halfway, l.ssh = l.consumer.Serve("connect", "bench", "--no-direct").Address, sites.openSSH(b, labBackend, true).entrance
	return l
}

// goDirect starts another tunnel, and returns once it is direct.
func (l *tunnelLab) goDirect() (entrance string, stop func()) {
	connect := l.consumer.Serve("connect", "bench")
	_, err := l.load(connect.Address, `^ping_1$`, time.Millisecond)
	l.b.Must(err)
	awaitDirect(connect)
	return connect.Address, func() { connect.Stop() }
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
	far := l.forward(l.listen(natlab.A, route.LocalAddr().String()), l.dialer(natlab.A, labBackend))
	return l.forward(l.listen(natlab.B, "127.0.0.1:0"), l.dialer(natlab.B, far))
}
