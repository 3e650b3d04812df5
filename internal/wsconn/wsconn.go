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
)

type conn struct {
	*websocket.Conn

	reading sync.Mutex
	message io.Reader // nil between messages
	failed  error

	writing sync.Mutex
}

// New takes over ws. A close frame with a normal status reads as io.EOF, and any
// other end as an error. As with TLS, an expired deadline breaks the connection.
func New(ws *websocket.Conn) net.Conn { return &conn{Conn: ws} }

func (c *conn) Read(b []byte) (n int, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	for n == 0 && len(b) > 0 && c.failed == nil {
		if c.message == nil {
			_, c.message, c.failed = c.NextReader()
		} else if n, err = c.message.Read(b); errors.Is(err, io.EOF) {
			c.message = nil
		} else {
			c.failed = err
		}
	}
	if websocket.IsCloseError(c.failed, websocket.CloseNormalClosure, websocket.CloseNoStatusReceived) {
		return n, io.EOF
	}
	return n, c.failed
}

func (c *conn) Write(b []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.WriteMessage(websocket.BinaryMessage, b); err != nil {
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
