package natlab

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// Dial connects from host to an IP address and port.
func (l *Lab) Dial(host Host, network, address string) (net.Conn, error) {
	return inside(l.namespace(host), func() (net.Conn, error) { return net.DialTimeout(network, address, 10*time.Second) })
}

// Listen listens for TCP on host.
func (l *Lab) Listen(host Host, address string) (net.Listener, error) {
	return inside(l.namespace(host), func() (net.Listener, error) { return net.Listen("tcp", address) })
}

// On calls open on host: the sockets that it opens, on its own goroutine, are there.
func (l *Lab) On(host Host, open func() error) error {
	_, err := inside(l.namespace(host), func() (struct{}, error) { return struct{}{}, open() })
	return err
}

// ListenUDP opens a UDP socket on a free port of host.
func (l *Lab) ListenUDP(host Host) (*net.UDPConn, error) {
	return inside(l.namespace(host), func() (*net.UDPConn, error) { return net.ListenUDP("udp4", nil) })
}

const (
	strayInterval = 20 * time.Millisecond
	// maxStrays keeps within the ports that a counting router has to give.
	maxStrays = 3000
)

// startStrays stands for other users of host's router: each packet goes to a
// new port of the server, and so takes a mapping.
func (l *Lab) startStrays(ctx context.Context, host Host) error {
	socket, err := l.ListenUDP(host)
	if err != nil {
		return err
	}
	l.workers.Go(func() {
		defer socket.Close()
		for port := uint16(10000); port < 10000+maxStrays; port++ {
			select {
			case <-time.After(strayInterval):
				_, _ = socket.WriteToUDPAddrPort([]byte("stray"), netip.AddrPortFrom(netip.MustParseAddr(OtherServerIP), port))
			case <-ctx.Done():
				return
			}
		}
	})
	return nil
}
