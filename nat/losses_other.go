//go:build !linux && !darwin

package nat

import "net"

// tcpLosses counts nothing here, which leaves the peer's count and the trial's deadline.
func tcpLosses(*net.TCPConn) lossCount { return lossCount{} }
