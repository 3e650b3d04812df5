// Package port serves every protocol on one TCP port. The first bytes tell them
// apart, before TLS and again after it.
package port

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
)

const (
	// GreetingTimeout is how long a caller has to finish TLS and name its protocol.
	GreetingTimeout = 10 * time.Second
	// MaxGreeting is how many callers may have yet to. The address with the most loses
	// its oldest, so that slow callers cannot keep a quick one out.
	MaxGreeting = 4096
	// For handshakeGrace, one that is under way is the last to be lost. When a whole fleet
	// returns at once, each newcomer would otherwise undo a handshake that is nearly done.
	handshakeGrace = 3 * time.Second

	sniffLength = 4

	plainHTTPRefusal = "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n" +
		"Plain HTTP is refused from your address. Use https://, or have the operator pass --allow-plaintext.\n"
	plainAMQPRefusal = "AMQP\x02\x01\x00\x00" // the protocol header that asks for TLS
)

// Port hands each connection to the handler of its protocol, which then owns it.
type Port struct {
	TLS *tls.Config
	// Plaintext is who may skip TLS.
	Plaintext []netip.Prefix
	// Greeting seats the callers that have yet to name their protocol.
	Greeting   *crowd.Crowd
	Log, Audit *slog.Logger

	HTTP func(net.Conn)
	// AMQP gets the protocol header still unread, and the TLS server name, if any.
	AMQP   func(conn net.Conn, serverName string)
	Ticket func(net.Conn, wire.Ticket)
	// Other gets the TLS connections that chose one of these ALPN names.
	Other map[string]func(*tls.Conn)
}

// Serve accepts until l is closed, then waits for its handlers to return.
func (p *Port) Serve(ctx context.Context, l net.Listener) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for conn := range Accept(l, p.Log) {
		seat, greeted := p.admit(ctx, conn)
		handlers.Go(func() {
			serve, err := p.greet(ctx, conn, seat)
			if greeted(); err != nil {
				p.Log.Debug("dropped a connection", "from", conn.RemoteAddr(), "error", err)
				_ = conn.Close()
				return
			}
			serve()
		})
	}
}

// admit puts conn under the limits of the greeting, until greeted is called.
func (p *Port) admit(ctx context.Context, conn net.Conn) (_ *crowd.Seat, greeted func()) {
	_ = conn.SetDeadline(time.Now().Add(GreetingTimeout))
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	seat := p.Greeting.Admit(names.DefaultNamespace, partyOf(conn), func() { _ = conn.Close() })
	seat.Mark(true)
	return seat, func() {
		stop()
		_ = conn.SetDeadline(time.Time{})
		seat.Leave()
	}
}

// greet reads until it knows the protocol, and returns what serves it.
func (p *Port) greet(ctx context.Context, conn net.Conn, seat *crowd.Seat) (serve func(), err error) {
	first, err := sniff(conn)
	if err != nil {
		return nil, err
	}
	const handshakeRecord = 0x16
	replayed := &socket.Prefixed{Conn: socket.Fast(conn), Prefix: first}
	switch isAMQP := string(first) == "AMQP"; {
	case string(first) == wire.TicketMagic:
		var ticket wire.Ticket
		_, err := io.ReadFull(conn, ticket[:])
		return func() { p.Ticket(conn, ticket) }, err
	case first[0] == handshakeRecord:
		seat.Mark(false)
		defer time.AfterFunc(handshakeGrace, func() { seat.Mark(true) }).Stop()
		return p.greetSecure(ctx, tls.Server(&socket.Gatherer{Conn: replayed}, p.TLS))
	case !p.allowsPlaintext(conn.RemoteAddr()):
		return nil, p.refusePlaintext(conn, isAMQP)
	case isAMQP:
		return func() { p.AMQP(replayed, "") }, nil
	default:
		return func() { p.HTTP(replayed) }, nil
	}
}

func (p *Port) greetSecure(ctx context.Context, conn *tls.Conn) (serve func(), err error) {
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	state := conn.ConnectionState()
	if other := p.Other[state.NegotiatedProtocol]; other != nil {
		return func() { other(conn) }, nil
	}
	if state.NegotiatedProtocol != "" {
		return func() { p.HTTP(conn) }, nil
	}
	first, err := sniff(conn)
	replayed := &secureConn{socket.Prefixed{Conn: conn, Prefix: first}, conn}
	if string(first) == "AMQP" {
		return func() { p.AMQP(replayed, state.ServerName) }, err
	}
	return func() { p.HTTP(replayed) }, err
}

func sniff(conn net.Conn) ([]byte, error) {
	first := make([]byte, sniffLength)
	_, err := io.ReadFull(conn, first)
	return first, err
}

func (p *Port) allowsPlaintext(from net.Addr) bool {
	return slices.ContainsFunc(p.Plaintext, func(allowed netip.Prefix) bool { return allowed.Contains(AddressOf(from).Addr()) })
}

func (p *Port) refusePlaintext(conn net.Conn, isAMQP bool) error {
	err := fault.New(fault.Forbidden, "TLS is required from there; see --allow-plaintext")
	p.Audit.Info("plaintext refused", "from", AddressOf(conn.RemoteAddr()).Addr(), "error", err)
	refusal := plainHTTPRefusal
	if isAMQP {
		refusal = plainAMQPRefusal
	}
	_, _ = io.WriteString(conn, refusal)
	// Closing with the request unread would reset the connection and lose the answer.
	const enough = 64 << 10
	_ = socket.CloseWrite(conn)
	_, _ = io.CopyN(io.Discard, conn, enough)
	return err
}

// secureConn lets net/http see that a sniffed connection has TLS.
type secureConn struct {
	socket.Prefixed
	tls *tls.Conn
}

func (c *secureConn) ConnectionState() tls.ConnectionState { return c.tls.ConnectionState() }
