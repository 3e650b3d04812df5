package nat

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

type datagram struct {
	packet []byte
	from   netip.AddrPort
}

// checkConn is pion's view of the socket: thinned writes, and reads from an inbox.
type checkConn struct {
	net.PacketConn
	inbox chan datagram // drops when full
	open  context.Context
	close context.CancelFunc

	mu         sync.Mutex
	unanswered map[netip.AddrPort]int // checks since each address was last heard
}

func newCheckConn(ctx context.Context, socket *net.UDPConn) *checkConn {
	c := &checkConn{PacketConn: socket, inbox: make(chan datagram, 32), unanswered: map[netip.AddrPort]int{}}
	c.open, c.close = context.WithCancel(ctx)
	return c
}

func (c *checkConn) ReadFrom(packet []byte) (int, net.Addr, error) {
	select {
	case d := <-c.inbox:
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.unanswered, d.from)
		return copy(packet, d.packet), net.UDPAddrFromAddrPort(d.from), nil
	case <-c.open.Done():
		return 0, nil, net.ErrClosed
	}
}

// WriteTo drops most of the checks to a silent address, which pion would
// repeat at full rate. Waiting for the agent's pace instead would stall pion
// behind other attempts' probes.
func (c *checkConn) WriteTo(packet []byte, to net.Addr) (int, error) {
	c.mu.Lock()
	c.unanswered[addrPortOf(to)]++
	n := c.unanswered[addrPortOf(to)]
	c.mu.Unlock()
	if n > maxChecks || n > eagerChecks && n%eagerChecks != 0 {
		return len(packet), nil
	}
	return c.PacketConn.WriteTo(packet, to)
}

// SetDeadline, which pion calls as it closes, must not reach QUIC's socket.
func (c *checkConn) SetDeadline(time.Time) error { return nil }

func (c *checkConn) Close() error {
	c.close()
	return nil
}
