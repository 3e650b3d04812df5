//go:build !unix

package datagram

import "net"

// reader returns a function that delivers the next datagram.
func (*Joiner) reader(conn *net.UDPConn, deliver func([]byte)) func() error {
	buffer := make([]byte, MaxSize)
	return func() error {
		n, err := conn.Read(buffer)
		if err == nil {
			deliver(buffer[:n])
		}
		return err
	}
}
