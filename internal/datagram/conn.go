package datagram

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/halfway/relay"
)

// closeTimeout is how long Close waits for the link to take the last datagrams.
const closeTimeout = time.Second

// Conn is one flow as a net.Conn. As with a connected UDP socket, each Write is one
// datagram and never blocks, and each Read returns one, cut to fit.
type Conn struct {
	net.Conn // the stream, with its addresses and read deadline
	queue    *Queue
	failure  atomic.Pointer[error]
	drained  chan struct{}

	reading sync.Mutex
	in      *bufio.Reader
}

// NewConn takes over a stream.
func NewConn(stream *relay.Stream, backlog *Backlog) *Conn {
	c := &Conn{Conn: stream, queue: NewQueue(backlog), drained: make(chan struct{}), in: bufio.NewReaderSize(stream, lengthSize+MaxSize)}
	go func() {
		defer close(c.drained)
		if err := c.queue.Drain(stream); err != nil {
			c.failure.CompareAndSwap(nil, &err)
		}
	}()
	return c
}

func (c *Conn) Read(b []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	// Only peeking, so that a deadline never strikes within a datagram.
	frame, err := c.in.Peek(lengthSize)
	if err == nil {
		frame, err = c.in.Peek(frameSize(frame))
	}
	if err != nil {
		return 0, err
	}
	n := copy(b, frame[lengthSize:])
	_, err = c.in.Discard(len(frame))
	return n, err
}

func (c *Conn) Write(b []byte) (int, error) {
	if failure := c.failure.Load(); failure != nil {
		return 0, *failure
	}
	if len(b) > MaxSize {
		return 0, syscall.EMSGSIZE
	}
	c.queue.Push(b)
	return len(b), nil
}

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// SetWriteDeadline does nothing, since writes do not block.
func (*Conn) SetWriteDeadline(time.Time) error { return nil }

// Close sends what is queued, and ends the flow.
func (c *Conn) Close() error {
	c.failure.Store(new(net.ErrClosed))
	c.queue.Close()
	_ = c.Conn.SetWriteDeadline(time.Now().Add(closeTimeout))
	<-c.drained
	return c.Conn.Close()
}
