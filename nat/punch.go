package nat

import (
	"context"
	"crypto/hmac"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/pion/stun"

	"example.com/halfway/internal/wait"
)

// guessingTime lets a full gate of attempts take their turns to guess, at a
// quarter of a second each on average.
const guessingTime = 7 * time.Second

var errNoHole = errors.New("no probe got through")

// hole is a socket, and an address from which the peer has reached it.
type hole struct {
	socket *net.UDPConn
	peer   netip.AddrPort
}

// puncher carries out a plan. Both sides knock, and the acceptor returns every
// knock that it hears. Several holes may open, so the dialler chooses: it takes
// the first on which it hears a knock and starts ICE there, and the acceptor
// takes the one on which ICE arrives.
type puncher struct {
	*attempt
	plan     plan
	knock    []byte // what the peer expects
	expected []byte

	found   chan hole // holds the first
	workers sync.WaitGroup
	extra   []*net.UDPConn // widen's until the workers end
}

// punch returns a hole on the discovered socket or on a new one, which is then the caller's.
func (a *attempt) punch(ctx context.Context, plan plan) (hole, error) {
	patience := time.Second + 6*a.rtt
	if plan.method == Birthday {
		patience += guessingTime
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	p := &puncher{attempt: a, plan: plan, knock: a.theirs.token("knock"), expected: a.ours.token("knock"), found: make(chan hole, 1)}
	p.workers.Go(func() { p.listen(ctx, a.udp) })
	p.workers.Go(func() { p.send(ctx) })

	var won hole
	select {
	case won = <-p.found:
	case <-ctx.Done():
	}
	cancel()
	p.workers.Wait()
	closeAll(slices.DeleteFunc(p.extra, func(socket *net.UDPConn) bool { return socket == won.socket }))
	if won.socket == nil {
		return won, errNoHole
	}
	return won, nil
}

func (p *puncher) listen(ctx context.Context, socket *net.UDPConn) {
	password := []byte(p.ours.icePassword())
	readPackets(ctx, socket, func(packet []byte, from netip.AddrPort) bool {
		chosen := hmac.Equal(packet, p.expected)
		if !p.dialling {
			if chosen {
				_, _ = socket.WriteToUDPAddrPort(p.knock, from)
			}
			_, chosen = decodeSigned(packet, stun.BindingRequest, password)
		}
		if chosen {
			select {
			case p.found <- hole{socket, from}:
			default:
			}
		}
		return !chosen
	})
}

// probe is one knock to send.
type probe struct {
	from *net.UDPConn
	to   netip.AddrPort
}

func (p *puncher) probesTo(targets []netip.AddrPort) []probe {
	probes := make([]probe, len(targets))
	for i, to := range targets {
		probes[i] = probe{p.udp, to}
	}
	return probes
}

func (p *puncher) send(ctx context.Context) {
	// The peer's own addresses come last: each may use up a predicted port.
	probes := p.probesTo(slices.Concat(p.plan.targets, p.theirs.hostsAt(p.theirs.UDPPort)))
	pause := p.rtt + 20*time.Millisecond
	if p.plan.method == Birthday {
		// Hundreds of packets are needless if the steady side filters nothing.
		if !p.burst(ctx, probes) || !wait.Sleep(ctx, pause) {
			return
		}
		p.workers.Go(func() { p.guess(ctx) })
		pause += time.Second
	}
	probes = append(p.widen(ctx), probes...)
	for p.burst(ctx, probes) && wait.Sleep(ctx, pause) {
		pause *= 2
	}
}

// widen opens the plan's extra sockets, or as many as the system allows.
func (p *puncher) widen(ctx context.Context) []probe {
	var probes []probe
	for range p.plan.sockets {
		socket, err := p.Node.listenUDP()
		if err != nil {
			break
		}
		p.extra = append(p.extra, socket)
		p.workers.Go(func() { p.listen(ctx, socket) })
		probes = append(probes, probe{socket, p.plan.aim})
	}
	return probes
}

// burst sends probes with as few gaps as the pace allows, since an unrelated
// flow in the middle of a fan might take the one port that matters.
func (p *puncher) burst(ctx context.Context, probes []probe) bool {
	return p.transmit(ctx, probes, maxWidth)
}

// guess waits its turn, since attempts that shared the pace would all run out of
// time together. It sends a few at a time, leaving room for other probes.
func (p *puncher) guess(ctx context.Context) {
	if len(p.plan.guesses) > 0 && p.guessing.Acquire(ctx, 1) == nil {
		defer p.guessing.Release(1)
		p.transmit(ctx, p.probesTo(p.plan.guesses), 8)
	}
}

func (p *puncher) transmit(ctx context.Context, probes []probe, together int) bool {
	for batch := range slices.Chunk(probes, together) {
		if p.pace.WaitN(ctx, len(batch)) != nil {
			return false
		}
		for _, probe := range batch {
			_, _ = probe.from.WriteToUDPAddrPort(p.knock, probe.to) // most are meant to be lost
		}
	}
	return true
}
