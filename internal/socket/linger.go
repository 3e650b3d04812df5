package socket

import "net"

// Arm makes a TCP connection end in a reset, even if this process is killed, until
// Disarm. Left alone the kernel would end it cleanly, wherever the data had got to.
func Arm(c net.Conn) { setLinger(c, 0) }

// Disarm must come before a Close that is to deliver what has been written.
func Disarm(c net.Conn) { setLinger(c, -1) }

func setLinger(c net.Conn, seconds int) {
	switch c := c.(type) {
	case *net.TCPConn:
		_ = c.SetLinger(seconds) // it fails only on one that has ended
	case Unwrapper:
		setLinger(c.NetConn(), seconds)
	}
}
