package nat

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/wait"
)

// tcpHeadStart lets TCP, which moves data for less CPU, win on paths so short
// that scheduling would otherwise decide.
const tcpHeadStart = 100 * time.Millisecond

// assumedRTT stands in for a round trip that has not been measured yet.
const assumedRTT = 250 * time.Millisecond

// attempt is one side of one try at a direct path. Its fields are fixed once
// the offers have been exchanged.
type attempt struct {
	*Traverser
	Peer
	pass     *pass
	dialling bool
	round    int
	rtt      time.Duration // through the relay
	signals  *json.Decoder

	ours, theirs offer
	tcp          *net.TCPListener
	udp          *net.UDPConn // connectUDP's once the offers have been exchanged
	workers      sync.WaitGroup
}

func (a *attempt) release() {
	if a.tcp != nil {
		_ = a.tcp.Close()
	}
	a.pass.leave()
	a.attempts.Release(1)
}

// exchangeOffers opens the sockets, discovers the NAT and tells the peer.
func (a *attempt) exchangeOffers(ctx context.Context) (err error) {
	if a.tcp, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(a.Node.bindAddress())); err != nil {
		return err
	}
	if a.udp, err = a.Node.listenUDP(); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = a.udp.Close()
		}
	}()
	a.ours = offer{
		Secret:  rand.Text(),
		Hosts:   a.Node.hosts(),
		TCPPort: addrPortOf(a.tcp.Addr()).Port(),
		UDPPort: addrPortOf(a.udp.LocalAddr()).Port(),
	}
	// The node lies on the relayed path, so it answers within that round trip.
	patience := 400*time.Millisecond + 2*cmp.Or(a.RelayRTT(), assumedRTT)
	if a.ours.Mapping, err = discover(ctx, a.Node, a.udp, patience); err != nil {
		return err
	}
	a.pass.learn(a.ours.Mapping.Kind)

	// A silent peer must not keep other attempts at the gate.
	ctx, cancel := context.WithTimeout(ctx, maxQueueing+3*patience)
	defer cancel()
	defer interruptOn(ctx, a.Signal.SetDeadline)()
	sendErr := json.NewEncoder(a.Signal).Encode(a.ours) // fails if the peer was busy, which the read tells better
	if a.theirs, err = readOffer(a.signals, a.Node); err != nil {
		return err
	}
	a.rtt = a.RelayRTT()
	return sendErr
}

// outcome is the end of one connection's trial, or of the search over UDP.
type outcome struct {
	path *Path
	err  error
	tcp  bool
}

func (o outcome) discard() {
	if o.path != nil {
		_ = o.path.Conn.Close()
	}
}

// search looks for connections over TCP and UDP and runs trial on each. It
// reports on the returned channel until stop is called, which closes every
// connection that was not received from there.
func (a *attempt) search(ctx context.Context, trial func(context.Context, *Path) error) (outcomes <-chan outcome, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	results := make(chan outcome)
	report := func(o outcome) {
		if o.err == nil {
			o.err = trial(ctx, o.path)
		}
		if o.err != nil {
			o.discard()
			o.path = nil
		}
		select {
		case results <- o:
		case <-ctx.Done():
			o.discard()
		}
	}
	a.connectTCP(ctx, func(p *Path) { report(outcome{path: p, tcp: true}) })
	a.workers.Go(func() {
		path, err := a.connectUDP(ctx)
		report(outcome{path: path, err: err})
	})
	return results, func() {
		cancel()
		a.workers.Wait()
	}
}

// choose returns the first TCP path to pass its trial or, failing that, the UDP one.
func (a *attempt) choose(ctx context.Context) (*Path, error) {
	var tcpOnTrial atomic.Int32
	headStart := time.Now().Add(tcpHeadStart)
	outcomes, stop := a.search(ctx, func(ctx context.Context, p *Path) error {
		if p.Method == TCP {
			tcpOnTrial.Add(1)
		} else if !wait.Sleep(ctx, time.Until(headStart)) {
			return ctx.Err()
		}
		return p.judge(ctx, a.rtt)
	})
	defer stop()

	var udp, tcp outcome
	for udp == (outcome{}) || tcpOnTrial.Load() > 0 {
		select {
		case o := <-outcomes:
			if !o.tcp {
				udp = o
				continue
			}
			tcpOnTrial.Add(-1)
			if tcp = o; o.err == nil {
				udp.discard()
				return o.path.commit()
			}
		case <-ctx.Done():
			udp.discard()
			return nil, ctx.Err()
		}
	}
	if udp.err == nil {
		return udp.path.commit()
	}
	return nil, fmt.Errorf("no direct path from this NAT (%s) to the peer's (%s): %w",
		a.ours.Mapping.Kind, a.theirs.Mapping.Kind, cmp.Or(tcp.err, udp.err))
}

// awaitChoice returns the path that the dialler chooses.
func (a *attempt) awaitChoice(ctx context.Context) (*Path, error) {
	ctx, cancel := context.WithCancel(ctx)
	outcomes, stop := a.search(ctx, func(ctx context.Context, p *Path) error { return p.standTrial(ctx) })
	defer stop()
	defer cancel()
	a.workers.Go(func() {
		defer cancel()
		restore := interruptOn(ctx, a.Signal.SetReadDeadline)
		_, _ = io.Copy(io.Discard, io.LimitReader(a.Signal, maxSignalling))
		restore()
		// The dialler is done, but its choice travels by another path and may be behind.
		wait.Sleep(ctx, time.Second+4*a.rtt)
	})
	for {
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.path, nil
			}
		case <-ctx.Done():
			return nil, errors.New("the peer chose no direct path")
		}
	}
}
