package nat

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/pion/stun"
)

// stunTries is how often an unanswered STUN request is sent.
const stunTries = 4

// Discover classifies the NAT between this machine and node, within patience.
func Discover(ctx context.Context, node Node, patience time.Duration) (Mapping, error) {
	socket, err := node.listenUDP()
	if err != nil {
		return Mapping{}, err
	}
	defer socket.Close()
	return discover(ctx, node, socket, patience)
}

// discover finds how socket is mapped. A second socket adds two samples, which
// tell a counting NAT's step from the gaps that other flows leave.
func discover(ctx context.Context, node Node, socket *net.UDPConn, patience time.Duration) (Mapping, error) {
	if node.STUN.Ports[0] == 0 {
		return Mapping{Kind: Blocked}, nil
	}
	spare, err := node.listenUDP()
	if err != nil {
		return Mapping{}, err
	}
	defer spare.Close()

	var seen samples
	queries := []*stunQuery{newSTUNQuery(node, socket, seen[:2]), newSTUNQuery(node, spare, seen[2:])}
	for try := 0; try < stunTries && ctx.Err() == nil && slices.Contains(seen[:], netip.AddrPort{}); try++ {
		for _, q := range queries {
			q.ask() // back to back and in order, since the order shows the NAT's direction
		}
		wait, cancel := context.WithTimeout(ctx, patience/stunTries)
		var listening sync.WaitGroup
		for _, q := range queries {
			listening.Go(func() { q.collect(wait) })
		}
		listening.Wait()
		cancel()
	}
	port := addrPortOf(socket.LocalAddr()).Port()
	return classify(seen, func(addr netip.AddrPort) bool {
		return addr.Port() == port && slices.Contains(interfaceAddresses(), addr.Addr())
	}), ctx.Err()
}

// stunQuery asks both STUN ports about one socket.
type stunQuery struct {
	node     Node
	socket   *net.UDPConn
	requests [2]*stun.Message
	seen     []netip.AddrPort // one for each request
}

func newSTUNQuery(node Node, socket *net.UDPConn, seen []netip.AddrPort) *stunQuery {
	secret := node.STUN.Secret
	return &stunQuery{node, socket, [2]*stun.Message{bindingRequest(secret), bindingRequest(secret)}, seen}
}

func (q *stunQuery) ask() {
	for i, request := range q.requests {
		if !q.seen[i].IsValid() {
			// A failure to send is one more way for UDP to be blocked.
			_, _ = q.socket.WriteToUDPAddrPort(request.Raw, netip.AddrPortFrom(q.node.Addr, q.node.STUN.Ports[i]))
		}
	}
}

func (q *stunQuery) collect(ctx context.Context) {
	answered := func() bool { return q.seen[0].IsValid() && q.seen[1].IsValid() }
	if answered() {
		return
	}
	readPackets(ctx, q.socket, func(packet []byte, _ netip.AddrPort) bool {
		id, addr, ok := parseBindingReply(packet)
		for i, request := range q.requests {
			if ok && id == request.TransactionID {
				q.seen[i] = addr
			}
		}
		return !answered()
	})
}

// readPackets passes packets to handle until it returns false or ctx ends, and
// leaves the socket fit for its next reader.
func readPackets(ctx context.Context, socket *net.UDPConn, handle func(packet []byte, from netip.AddrPort) bool) {
	defer interruptOn(ctx, socket.SetReadDeadline)()
	packet := make([]byte, maxDatagram)
	for {
		n, from, err := socket.ReadFromUDPAddrPort(packet)
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil && !handle(packet[:n], unmapped(from)) {
			return
		}
	}
}

// interruptOn fails blocked I/O when ctx ends, until the result is called.
func interruptOn(ctx context.Context, setDeadline func(time.Time) error) (restore func()) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	return func() {
		if !stop() {
			<-interrupted
			_ = setDeadline(time.Time{})
		}
	}
}
