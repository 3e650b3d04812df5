package socket

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// ask calls question with the TCP socket beneath c, if there is one.
func ask(c net.Conn, question func(fd uintptr)) {
	if wrapped, ok := c.(Unwrapper); ok {
		ask(wrapped.NetConn(), question)
	} else if raw := rawTCP(c); raw != nil {
		_ = raw.Control(question)
	}
}

// Losses counts the packets that the TCP socket beneath c has sent again, and those
// that it has received out of order. It is 0 for anything else.
func Losses(c net.Conn) (sent, received uint32) {
	ask(c, func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			sent, received = info.Total_retrans, info.Rcv_ooopack
		}
	})
	return sent, received
}

// Arrived counts the bytes that wait to be read from the TCP socket beneath c. It is 0
// for anything else.
func Arrived(c net.Conn) (count int) {
	ask(c, func(fd uintptr) { count, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
	return count
}

// GiveUpAfter has the TCP socket beneath c fail once its peer has taken nothing for that
// long. Keepalives pause while data is unacknowledged, and Linux retries for a quarter of an hour.
func GiveUpAfter(c net.Conn, patience time.Duration) {
	ask(c, func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(patience.Milliseconds())) // it fails only on one that has ended
	})
}
