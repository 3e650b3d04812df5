package nat

import (
	"net"

	"golang.org/x/sys/unix"
)

func tcpLosses(conn *net.TCPConn) (count lossCount) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPConnectionInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO); err == nil {
				count = lossCount{Sent: uint32(info.Txpackets), Lost: uint32(info.Txretransmitpackets)}
			}
		})
	}
	return count
}
