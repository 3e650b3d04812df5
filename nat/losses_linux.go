package nat

import (
	"net"

	"golang.org/x/sys/unix"
)

func tcpLosses(conn *net.TCPConn) (count lossCount) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				count = lossCount{Sent: info.Data_segs_out, Lost: info.Total_retrans}
			}
		})
	}
	return count
}
