//go:build !linux

package nat

import (
	"net"

	"golang.org/x/net/ipv4"
)

func newBatchReader(socket *net.UDPConn) batchReader { return ipv4.NewPacketConn(socket) }
