package relay

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"time"

	"example.com/halfway/internal/socket"
)

// Route names a kind of carrier.
type Route string

// The routes. A link without a carrier has RouteNone.
const (
	RouteNone      Route = ""
	RouteSpliced   Route = "spliced"
	RouteWebSocket Route = "websocket"
	RouteTCP       Route = "tcp"
	RouteQUIC      Route = "quic"
)

// Direct reports whether the route avoids the node.
func (r Route) Direct() bool { return r == RouteTCP || r == RouteQUIC }

// Carrier is an encrypted connection to the other end of a link.
type Carrier struct {
	route  Route
	conn   net.Conn // for plain text
	socket net.Conn // beneath the encryption, where closing cannot block
	gather *gatherConn
}

// Encrypted makes a carrier of a connection that has TLS with the peer already.
func Encrypted(conn net.Conn, route Route) *Carrier {
	return &Carrier{route: route, conn: conn, socket: conn}
}

// SecureAsConsumer runs TLS on conn, which it closes on failure.
func SecureAsConsumer(ctx context.Context, conn net.Conn, route Route, config *tls.Config) (*Carrier, error) {
	return secure(ctx, conn, route, config, tls.Client)
}

// SecureAsListener is the other side of SecureAsConsumer.
func SecureAsListener(ctx context.Context, conn net.Conn, route Route, config *tls.Config) (*Carrier, error) {
	return secure(ctx, conn, route, config, tls.Server)
}

func secure(ctx context.Context, conn net.Conn, route Route, config *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) (*Carrier, error) {
	gather := &gatherConn{Conn: socket.Fast(conn)}
	encrypted := side(gather, config)
	c := &Carrier{route, encrypted, conn, gather}
	if err := encrypted.HandshakeContext(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends a carrier that was not given to a link.
func (c *Carrier) Close() { socket.Cut(c.socket) }

// during runs an exchange that ctx can interrupt, and closes the carrier if it fails.
func (c *Carrier) during(ctx context.Context, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.SetDeadline(time.Unix(1, 0)) })
	err := exchange()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.Close()
	}
	return err
}

// write sends the pieces, in one system call where it can.
func (c *Carrier) write(pool *socket.Pool, pieces ...[]byte) error {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	if c.gather != nil {
		c.gather.begin(pool, size)
	}
	for _, piece := range pieces {
		if len(piece) == 0 {
			continue
		}
		if _, err := c.conn.Write(piece); err != nil {
			return err
		}
	}
	if c.gather != nil {
		return c.gather.flush(pool)
	}
	return nil
}

// gatherConn collects TLS records, each of which would otherwise be a write.
type gatherConn struct {
	net.Conn
	mu      sync.Mutex // TLS also writes while it reads
	records *socket.Buffer
}

func (g *gatherConn) begin(pool *socket.Pool, size int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// TLS adds 22 bytes to each record of up to 16 KiB.
	g.records = pool.Get(min(size+size/512+256, socket.MaxBuffer))
	g.records.Bytes = g.records.Bytes[:0]
}

func (g *gatherConn) Write(record []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.records == nil {
		return g.Conn.Write(record)
	}
	if len(record) > cap(g.records.Bytes)-len(g.records.Bytes) {
		if _, err := g.Conn.Write(g.records.Bytes); err != nil {
			return 0, err
		}
		g.records.Bytes = g.records.Bytes[:0]
		return g.Conn.Write(record)
	}
	g.records.Bytes = append(g.records.Bytes, record...)
	return len(record), nil
}

func (g *gatherConn) flush(pool *socket.Pool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.Conn.Write(g.records.Bytes)
	pool.Put(g.records)
	g.records = nil
	return err
}

// readFull is io.ReadFull, calling progress as bytes arrive.
func (c *Carrier) readFull(b []byte, progress func()) error {
	for len(b) > 0 {
		n, err := c.conn.Read(b)
		if b = b[n:]; n > 0 {
			progress()
		}
		if err != nil && len(b) > 0 {
			if err == io.EOF { //nolint:errorlint // readers return it bare
				return io.ErrUnexpectedEOF
			}
			return err
		}
	}
	return nil
}
