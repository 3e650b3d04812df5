//go:build linux && amd64

package soak_test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// Where a lab's users are.
const (
	consumerHost = natlab.A
	listenerHost = natlab.B
)

// startBehindNATs puts the agents behind routers that let a link go direct on that carrier.
func startBehindNATs(t *testing.T, carrier string, listeners natlab.Kind) *rig {
	r := newRig(t)
	lab, err := natlab.Up(natlab.Config{A: natlab.PortRestricted, B: listeners})
	assert.OK(t, err)
	t.Cleanup(func() { assert.OK(t, lab.Close()) })
	r.lab, r.carrier = lab, carrier

	server := r.withOwnClock(testbed.NewClient(t))
	server.Prefix = lab.Prefix(natlab.Server)
	r.nodes = append(r.nodes, server.StartNode("--listen", ":7443", "--host", natlab.ServerIP))
	r.admitUsers()
	r.consumers.Prefix, r.listeners.Prefix = lab.Prefix(consumerHost), lab.Prefix(listenerHost)
	r.web.Transport.(*http.Transport).DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
		return lab.Dial(natlab.Server, network, address)
	}
	return r
}

// on calls open where that host's users are.
func (r *rig) on(host natlab.Host, open func() error) error {
	if r.lab == nil {
		return open()
	}
	return r.lab.On(host, open)
}

// carrierOf returns what a connect agent's link is on now.
func carrierOf(connect *agent) string {
	output := connect.Output()
	const field = `"carrier":"`
	at := strings.LastIndex(output, field)
	if at < 0 {
		return ""
	}
	carrier, _, _ := strings.Cut(output[at+len(field):], `"`)
	return carrier
}

func (r *rig) dropPath() { r.breakPath("silence", natlab.Direct) }
func (r *rig) cutPath()  { r.breakPath("cut", natlab.DirectCut) }

// breakPath expects the links to carry on through the node.
func (r *rig) breakPath(how string, traffic natlab.Traffic) {
	r.awaitDirect()
	r.announce("%s the direct path", how)
	assert.OK(r.T, r.lab.Block(traffic))
	testbed.Eventually(r, "the link is relayed", func() bool { return carrierOf(r.held) != r.carrier })
	r.awaitProgress()
	assert.OK(r.T, r.lab.Unblock(traffic))
	r.awaitDirect()
}

// blinkPath drops packets for about as long as it takes to give a path up.
func (r *rig) blinkPath() {
	r.awaitDirect()
	outage := time.Duration(r.random.IntN(2500)) * time.Millisecond
	r.announce("silence the direct path for %s", outage)
	assert.OK(r.T, r.lab.Block(natlab.Direct))
	time.Sleep(outage)
	assert.OK(r.T, r.lab.Unblock(natlab.Direct))
}

func (r *rig) moveHost() {
	host := pick(r.random, []natlab.Host{consumerHost, listenerHost})
	r.announce("give host %s another address", host)
	assert.OK(r.T, r.lab.Renumber(host))
}

// awaitDirect cuts short, by a move, the minutes for which a link shuns a path that keeps dying.
func (r *rig) awaitDirect() {
	moveAt := time.Now().Add(10 * time.Second)
	testbed.Eventually(r, "the link is direct", func() bool {
		if time.Now().After(moveAt) {
			moveAt = moveAt.Add(testbed.Patience)
			r.moveHost()
		}
		return carrierOf(r.held) == r.carrier
	})
}
