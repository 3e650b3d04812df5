package socket

import (
	"net"

	"golang.org/x/sys/unix"
)

// Losses counts the packets that the TCP socket beneath c has sent again, and those
// that it has received out of order. It is 0 for anything else.
func Losses(c net.Conn) (sent, received uint32) {
	if wrapped, ok := c.(Unwrapper); ok {
		return Losses(wrapped.NetConn())
	}
	if raw := rawTCP(c); raw != nil {
		_ = raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				sent, received = info.Total_retrans, info.Rcv_ooopack
			}
		})
	}
	return sent, received
}
