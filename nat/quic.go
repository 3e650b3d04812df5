package nat

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/quic-go/quic-go"

	"example.com/halfway/internal/wait"
)

const (
	alpn = "halfway-direct/1"
	// maxWindow fills a gigabit path with a round trip of 130 ms.
	maxWindow = 16 << 20
	maxLinger = 250 * time.Millisecond
)

func quicConfig() *quic.Config {
	return &quic.Config{
		KeepAlivePeriod:            10 * time.Second, // NATs forget a quiet flow after as little as 20 s
		MaxIncomingStreams:         1,
		MaxIncomingUniStreams:      -1,
		MaxStreamReceiveWindow:     maxWindow,
		MaxConnectionReceiveWindow: maxWindow,
		InitialPacketSize:          1200, // fits inside any VPN; path discovery raises it
	}
}

// connectUDP punches if need be, runs ICE, and opens a QUIC stream on the pair
// that ICE selects. It takes over the discovered socket.
func (a *attempt) connectUDP(ctx context.Context) (*Path, error) {
	plan := makePlan(a.ours.Mapping, a.theirs.Mapping, a.round)
	socket, candidates := a.udp, a.theirs.udpCandidates()
	var err error
	if plan.method != ICE {
		var won hole
		if won, err = a.punch(ctx, plan); won.socket != a.udp {
			_ = a.udp.Close()
		}
		socket, candidates = won.socket, []netip.AddrPort{won.peer}
	}
	a.pass.leave()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", plan.method, err)
	}
	conn, err := a.startQUIC(ctx, socket, candidates)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", plan.method, err)
	}
	return &Path{Conn: conn, Method: plan.method, losses: conn.losses}, nil
}

func (a *attempt) startQUIC(ctx context.Context, socket *net.UDPConn, candidates []netip.AddrPort) (*quicConn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second+12*a.rtt)
	defer cancel()
	checker, err := a.newChecker(ctx, socket, candidates)
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	defer checker.stop()

	guarded := guard(socket, checker)
	c := &quicConn{transport: &quic.Transport{Conn: guarded, DisableVersionNegotiationPackets: true}}
	tlsConfig := a.TLS.Clone()
	tlsConfig.NextProtos = []string{alpn}
	if a.dialling {
		err = c.dial(ctx, checker, tlsConfig)
	} else {
		err = c.accept(ctx, checker, tlsConfig)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	guarded.settle(addrPortOf(c.RemoteAddr()))
	return c, nil
}

// quicConn is the one stream of the one connection on a socket.
type quicConn struct {
	*quic.Stream
	conn      *quic.Conn
	transport *quic.Transport
	closing   sync.Once
}

func (c *quicConn) dial(ctx context.Context, checker *checker, tlsConfig *tls.Config) error {
	// ICE hears nothing until the transport reads, which any use of it starts.
	started, cancel := context.WithCancel(ctx)
	cancel()
	_, _, _ = c.transport.ReadNonQUICPacket(started, nil)

	peer, err := checker.nominate(ctx)
	if err != nil {
		return err
	}
	if c.conn, err = c.transport.Dial(ctx, net.UDPAddrFromAddrPort(peer), tlsConfig, quicConfig()); err != nil {
		return fmt.Errorf("%w: QUIC handshake: %w", ErrNoData, err)
	}
	c.Stream, err = c.conn.OpenStreamSync(ctx)
	return err
}

func (c *quicConn) accept(ctx context.Context, checker *checker, tlsConfig *tls.Config) error {
	listener, err := c.transport.Listen(tlsConfig, quicConfig())
	if err != nil {
		return err
	}
	defer listener.Close()

	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following.Go(func() { checker.follow(ctx) })

	if c.conn, err = listener.Accept(ctx); err != nil {
		return errNoHole
	}
	c.Stream, err = c.conn.AcceptStream(ctx)
	return err
}

func (c *quicConn) LocalAddr() net.Addr  { return c.conn.LocalAddr() }
func (c *quicConn) RemoteAddr() net.Addr { return c.conn.RemoteAddr() }

func (c *quicConn) losses() lossCount {
	stats := c.conn.ConnectionStats()
	return lossCount{Sent: uint32(stats.PacketsSent), Lost: uint32(stats.PacketsLost)}
}

// Close releases the stream, the connection and the socket. Closing a QUIC
// connection discards what is in flight, so last words get a round trip first.
func (c *quicConn) Close() error {
	c.closing.Do(func() {
		if c.Stream != nil {
			_ = c.SetDeadline(time.Now())
			wait.Sleep(c.conn.Context(), min(c.conn.ConnectionStats().SmoothedRTT+10*time.Millisecond, maxLinger))
		}
		if c.conn != nil {
			_ = c.conn.CloseWithError(0, "")
		}
		_ = c.transport.Close()
		_ = c.transport.Conn.Close()
	})
	return nil
}
