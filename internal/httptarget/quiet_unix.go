//go:build unix

package httptarget

import (
	"net"
	"syscall"

	"example.com/halfway/internal/socket"
)

// quietCheck returns a function that reports, without waiting, whether a connection
// is open and has nothing to be read.
func quietCheck(c net.Conn) func() bool {
	if wrapped, ok := c.(socket.Unwrapper); ok {
		return quietCheck(wrapped.NetConn())
	}
	raw, err := c.(syscall.Conn).SyscallConn() // TCP and Unix sockets are
	var b [1]byte
	var found error
	peek := func(fd uintptr) { _, _, found = syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK) }
	return func() bool { return err == nil && raw.Control(peek) == nil && found == syscall.EAGAIN }
}
