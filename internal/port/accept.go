package port

import (
	"errors"
	"iter"
	"log/slog"
	"net"
	"net/netip"
	"time"
)

const acceptPause = 50 * time.Millisecond // when descriptors run out

// Accept yields l's connections until it is closed.
func Accept(l net.Listener, log *slog.Logger) iter.Seq[net.Conn] {
	return func(yield func(net.Conn) bool) {
		for {
			conn, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				log.Warn("cannot accept a connection", "error", err)
				time.Sleep(acceptPause)
			} else if !yield(conn) {
				return
			}
		}
	}
}

// AddressOf returns a TCP address with IPv4 in its short form. For another it is zero.
func AddressOf(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	both := tcp.AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}
