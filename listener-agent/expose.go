package listener

import (
	"context"
	"net"
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/httptarget"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/proxyproto"
	"example.com/halfway/internal/textfile"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// Expose serves path by connecting each consumer to target, which is a port on this
// machine, HOST:PORT, or a tcp://, udp://, unix://, http://, https:// or h2c:// URL.
// ctx is as for Listen.
func Expose(ctx context.Context, c credentials.Credentials, path, target string, options ...Option) (*Endpoint, error) {
	to, err := locator.Parse(target, "localhost")
	if err != nil {
		return nil, err
	}
	s := newSettings(options)
	e := &exposure{settings: s, to: to, complaints: rate.Sometimes{First: 10, Interval: time.Second}}
	switch {
	case to.Port() == "0":
		return nil, fault.New(fault.Invalid, "the target %q has no port; name the one that the service listens on", target)
	case s.proxyProtocol != 0 && to.IsHTTP():
		return nil, fault.New(fault.Invalid, "--proxy-protocol is for a TCP or UDP target; an HTTP target gets X-Forwarded-For")
	case s.proxyProtocol < 0 || s.proxyProtocol > 2 || s.proxyProtocol == 1 && to.Scheme == locator.UDP:
		return nil, fault.New(fault.Invalid, "version %d of the PROXY protocol does not work over %s; use version 2", s.proxyProtocol, to.Scheme)
	case s.http.TLS != nil && to.Scheme != locator.HTTPS:
		return nil, fault.New(fault.Invalid, "--target-ca and --target-insecure are for an https:// target")
	case to.IsHTTP():
		return exposeHTTP(ctx, c, path, to, s)
	case to.Scheme == locator.UDP:
		return e.registerFlows(ctx, c, path)
	default:
		return register(ctx, c, path, wire.KindStream, s, e.serveStream)
	}
}

func exposeHTTP(ctx context.Context, c credentials.Credentials, path string, to locator.Locator, s *settings) (*Endpoint, error) {
	name, err := names.Parse(path)
	if err != nil {
		return nil, err
	}
	s.http.At, s.http.Log = to, s.log.With("path", path)
	target, err := httptarget.New(s.http)
	if err != nil {
		return nil, err
	}
	var transport httplink.Transport = target
	if s.intercept != nil {
		transport = s.intercept(transport)
	}
	if s.listen.Front.Password {
		passwords, err := readPasswords(s.passwordsFile)
		if err != nil {
			return nil, fault.New(fault.Invalid, "--basic-auth-file %s: %w", s.passwordsFile, err)
		}
		transport = passwords.Guard(name.Escaped(), transport)
	}
	server := httptarget.NewServer(target, transport)
	e, err := register(ctx, c, path, wire.KindHTTP, s, server.Serve)
	if err == nil {
		e.workers.Go(func() { server.Run(e.listener.Draining(), e.Done()) })
	}
	return e, err
}

func readPasswords(path string) (*httptarget.Passwords, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return httptarget.ParsePasswords(text)
}

// exposure connects streams to a TCP, Unix or UDP target.
type exposure struct {
	*settings
	to         locator.Locator
	joiner     datagram.Joiner
	complaints rate.Sometimes
}

// hasPurpose resets a stream that is for another kind of endpoint.
func hasPurpose(stream *relay.Stream, purpose wire.Purpose, protocol string) bool {
	if stream.Header().Purpose != purpose {
		stream.Reset(fault.New(fault.NotAllowed, "/%s is a %s endpoint; reach it over %[2]s", stream.LocalAddr(), protocol))
		return false
	}
	return true
}

func (e *exposure) refuse(stream *relay.Stream, peer wire.Peer, err error) {
	e.complaints.Do(func() {
		e.log.Warn("the target refused a connection", "path", stream.LocalAddr().String(), "target", e.to.Address, "key", peer.Key, "error", err)
	})
	// The consumer is not told the target's address.
	stream.Reset(fault.New(fault.TargetRefused, "the listener of /%s cannot connect to its target; check that the service is running", stream.LocalAddr()))
}

// proxyHeader is nil unless the target wants one. Only the node may name a caller.
func (e *exposure) proxyHeader(stream *relay.Stream, peer wire.Peer) []byte {
	if e.proxyProtocol == 0 {
		return nil
	}
	var source, destination netip.AddrPort
	if peer.Node {
		source, destination = stream.Header().Source, stream.Header().Destination
	}
	return proxyproto.Header(e.proxyProtocol, e.to.Scheme == locator.UDP, source, destination)
}

func (e *exposure) serveStream(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
	if !hasPurpose(stream, wire.PurposePayload, "TCP") {
		return
	}
	conn, err := e.to.Dial(ctx)
	if err != nil {
		e.refuse(stream, peer, err)
		return
	}
	stream.Confirm()
	if header := e.proxyHeader(stream, peer); header != nil {
		_, _ = conn.Write(header) // Join fails too
	}
	if err := relay.Join(stream, conn); err != nil {
		e.log.Debug("a connection was reset", "path", stream.LocalAddr().String(), "key", peer.Key, "error", err)
	}
}

// registerFlows ends each flow soon after a drain begins, since a flow has no end of
// its own to wait for. Its next datagram finds another listener.
func (e *exposure) registerFlows(ctx context.Context, c credentials.Credentials, path string) (*Endpoint, error) {
	const lastReplies = 500 * time.Millisecond
	flowing, endFlows := context.WithCancel(context.Background())
	endpoint, err := register(ctx, c, path, wire.KindDatagram, e.settings, func(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
		defer context.AfterFunc(flowing, func() { _ = stream.SetReadDeadline(time.Now().Add(lastReplies)) })()
		e.serveFlow(ctx, stream, peer)
	})
	if err != nil {
		endFlows()
		return nil, err
	}
	endpoint.workers.Go(func() {
		defer endFlows()
		select {
		case <-endpoint.listener.Draining():
		case <-endpoint.Done():
		}
	})
	return endpoint, nil
}

func (e *exposure) serveFlow(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
	if !hasPurpose(stream, wire.PurposeDatagrams, "UDP") {
		return
	}
	conn, err := e.to.Dial(ctx)
	if err == nil {
		stream.Confirm()
		err = e.joiner.Join(stream, conn.(*net.UDPConn), e.proxyHeader(stream, peer))
	}
	if err != nil {
		e.refuse(stream, peer, err)
	}
	_ = stream.Close()
}
