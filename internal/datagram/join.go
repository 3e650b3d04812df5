package datagram

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/halfway/relay"
)

// Joiner joins flows to a target. The zero Joiner is ready.
type Joiner struct {
	backlog Backlog
	buffers sync.Pool // of *[MaxSize]byte
}

// Join passes datagrams between a flow and a connected socket until the flow ends,
// and closes the socket. header goes before each one to the target. The error is
// syscall.ECONNREFUSED if the target's port is closed.
func (j *Joiner) Join(stream *relay.Stream, conn *net.UDPConn, header []byte) error {
	_ = conn.SetReadBuffer(socketBuffer) // the system may allow less
	queue := NewQueue(&j.backlog)
	var refused atomic.Bool
	note := func(err error) {
		if errors.Is(err, syscall.ECONNREFUSED) {
			refused.Store(true)
			_ = stream.SetReadDeadline(longAgo())
		}
	}
	var replying sync.WaitGroup
	replying.Go(func() { _ = queue.Drain(stream) }) // Receive fails too
	replying.Go(func() {
		defer queue.Discard()
		read := j.reader(conn, queue.Push)
		for err := read(); !errors.Is(err, net.ErrClosed); err = read() {
			note(err)
		}
	})
	_ = Receive(stream, func(datagram []byte) {
		if header != nil {
			datagram = append(header[:len(header):len(header)], datagram...)
		}
		_, err := conn.Write(datagram)
		note(err)
	})
	_ = conn.Close()
	_ = stream.SetWriteDeadline(longAgo())
	if replying.Wait(); refused.Load() {
		return syscall.ECONNREFUSED
	}
	return nil
}

func longAgo() time.Time { return time.Unix(1, 0) }
