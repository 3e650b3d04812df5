// Package wsconn makes a WebSocket a net.Conn: a stream of bytes in binary
// messages, whose boundaries mean nothing.
package wsconn

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/socket"
)

type conn struct {
	*websocket.Conn

	reading sync.Mutex
	message io.Reader // nil between messages
	failed  error

	writing  sync.Mutex
	gatherer *socket.Gatherer // nil without TLS
	pool     socket.Pool

	mu       sync.Mutex // never held across I/O
	deadline time.Time  // for writes
	busy     bool       // with a write
	overdue  *time.Timer
}

// New takes over ws. A close frame with a normal status reads as io.EOF, and any
// other end as an error. As with TLS, an expired deadline breaks the connection.
func New(ws *websocket.Conn) net.Conn {
	return &conn{Conn: ws, gatherer: socket.GathererOf(ws.NetConn())}
}

// Read fills b from one message, all of which is on its way. Stopping at each TLS
// record would have a relay pass on many small messages for one large.
func (c *conn) Read(b []byte) (n int, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	for len(b) > 0 && n == 0 && c.awaitMessage() {
		for c.message != nil && n < len(b) && c.failed == nil {
			read, err := c.message.Read(b[n:])
			if n += read; errors.Is(err, io.EOF) {
				c.message = nil
			} else {
				c.failed = err
			}
		}
	}
	if websocket.IsCloseError(c.failed, websocket.CloseNormalClosure, websocket.CloseNoStatusReceived) {
		return n, io.EOF
	}
	return n, c.failed
}

func (c *conn) awaitMessage() bool {
	if c.message == nil && c.failed == nil {
		_, c.message, c.failed = c.NextReader()
	}
	return c.failed == nil
}

// ReadLazily implements socket.LazyReader.
func (c *conn) ReadLazily(pool *socket.Pool, size int) (*socket.Buffer, error) {
	c.reading.Lock()
	c.awaitMessage()
	c.reading.Unlock()
	return socket.ReadPooled(struct{ io.Reader }{c}, pool, size)
}

func (c *conn) Write(b []byte) (int, error) {
	const oneRecord = 16 << 10
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.setBusy(true) {
		return 0, os.ErrDeadlineExceeded
	}
	gatherer := c.gatherer
	if len(b) < oneRecord {
		gatherer = nil
	}
	err := gatherer.Gather(&c.pool, len(b), func() error { return c.WriteMessage(websocket.BinaryMessage, b) })
	switch late := c.setBusy(false); {
	case err == nil:
		return len(b), nil
	case late:
		return 0, os.ErrDeadlineExceeded
	default:
		return 0, err
	}
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetWriteDeadline also reaches a write in progress. Gorilla's does not, and before each
// frame it overwrites any that was set beneath it.
func (c *conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = t
	c.armLocked()
	return nil
}

// setBusy notes that a write begins or has ended, and reports whether its deadline has passed.
func (c *conn) setBusy(busy bool) (late bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	late = !c.deadline.IsZero() && !time.Now().Before(c.deadline)
	c.busy = busy && !late
	c.armLocked()
	return late
}

func (c *conn) armLocked() {
	switch {
	case c.busy && !c.deadline.IsZero() && c.overdue == nil:
		c.overdue = time.AfterFunc(time.Until(c.deadline), func() { socket.Cut(c.NetConn()) })
	case c.busy && !c.deadline.IsZero():
		c.overdue.Reset(time.Until(c.deadline))
	case c.overdue != nil:
		c.overdue.Stop()
	}
}
