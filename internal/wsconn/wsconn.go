// Package wsconn makes a WebSocket a net.Conn: a stream of bytes in binary
// messages, whose boundaries mean nothing.
package wsconn

import (
	"errors"
	"io"
	"net"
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
	gatherer := c.gatherer
	if len(b) < oneRecord {
		gatherer = nil
	}
	if err := gatherer.Gather(&c.pool, len(b), func() error { return c.WriteMessage(websocket.BinaryMessage, b) }); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetWriteDeadline also reaches a write in progress, which gorilla's does not.
func (c *conn) SetWriteDeadline(t time.Time) error {
	err := c.NetConn().SetWriteDeadline(t)
	c.writing.Lock()
	defer c.writing.Unlock()
	return errors.Join(err, c.Conn.SetWriteDeadline(t))
}
