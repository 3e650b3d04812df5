//go:build unix

package datagram

import (
	"cmp"
	"net"
	"syscall"
)

// reader returns a function that delivers datagrams until there is an error. It holds
// no buffer while it waits, which matters with thousands of flows.
func (j *Joiner) reader(conn *net.UDPConn, deliver func([]byte)) func() error {
	raw, _ := conn.SyscallConn() // fails only for a nil conn
	var failure error
	attempt := func(fd uintptr) (done bool) {
		buffer, pooled := j.buffers.Get().(*[MaxSize]byte)
		if !pooled {
			buffer = new([MaxSize]byte)
		}
		defer j.buffers.Put(buffer)
		// A few at a time, since Close waits for this function.
		const batch = 64
		for range batch {
			n, err := syscall.Read(int(fd), buffer[:])
			if failure = err; err != nil {
				return err != syscall.EAGAIN
			}
			deliver(buffer[:n])
		}
		return true
	}
	return func() error {
		err := raw.Read(attempt)
		return cmp.Or(err, failure)
	}
}
