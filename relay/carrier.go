package relay

import (
	"context"
	"crypto/tls"
	"io"
	"net"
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
	gather *socket.Gatherer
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
	gather := &socket.Gatherer{Conn: socket.Fast(conn)}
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

// write sends the pieces in one system call where it can.
func (c *Carrier) write(pool *socket.Pool, pieces ...[]byte) error {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	return c.gather.Gather(pool, size, func() error {
		for _, piece := range pieces {
			if _, err := c.conn.Write(piece); err != nil {
				return err
			}
		}
		return nil
	})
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
