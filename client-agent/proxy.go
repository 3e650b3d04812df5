package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// greetingTimeout is how long a proxy's caller has to say where it is going.
const greetingTimeout = 30 * time.Second

// Proxy is a SOCKS5 and HTTP proxy on one port, whose host names are paths.
type Proxy struct {
	client    *Client
	root      names.Path
	listener  net.Listener
	requests  *port.Handoff
	server    *http.Server
	transport *http.Transport
	*callers
}

// Proxy binds local, which must be on loopback or a Unix socket, since callers show
// no key. A host name reaches PathOfHost beneath root; the port is ignored. It
// returns once the node has accepted the key for root. ctx bounds only that wait.
func (c *Client) Proxy(ctx context.Context, root, local string) (_ *Proxy, err error) {
	p := &Proxy{client: c}
	if p.root, err = names.Parse(root); err != nil {
		return nil, err
	}
	if p.listener, err = listenPrivately(ctx, local); err != nil {
		return nil, err
	}
	if err := c.check(ctx, p.root); err != nil {
		return nil, errors.Join(err, p.listener.Close())
	}
	p.callers = newCallers()
	p.requests = port.NewHandoff(p.listener.Addr())
	p.transport = &http.Transport{
		DialContext:        func(ctx context.Context, _, host string) (net.Conn, error) { return p.dial(ctx, host) },
		DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: greetingTimeout,
	}
	p.server = &http.Server{
		Handler: http.HandlerFunc(p.serveHTTP), ReadHeaderTimeout: greetingTimeout, ErrorLog: slog.NewLogLogger(c.log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return p.ctx },
	}
	p.workers.Go(func() { _ = p.server.Serve(p.requests) }) // it returns when shut down
	p.workers.Go(func() { p.accept(p.listener, c.log, p.serve) })
	return p, nil
}

func listenPrivately(ctx context.Context, local string) (net.Listener, error) {
	at, err := locator.Parse(local, "127.0.0.1")
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(at.Address)
	if host == "localhost" {
		at.Address = net.JoinHostPort("127.0.0.1", at.Port())
	} else if at.Scheme != "unix" && (at.Scheme != "tcp" || !net.ParseIP(host).IsLoopback()) {
		return nil, fault.New(fault.Invalid, "%q is not a TCP port on loopback, and whoever reaches a proxy uses your key; give a port such as 1080", local)
	}
	return at.Listen(ctx)
}

// check waits until the node has accepted the key. At the root any key will do.
func (c *Client) check(ctx context.Context, root names.Path) error {
	remote, release, err := c.consumer.Hold(root)
	if err != nil {
		return err
	}
	defer release()
	if _, _, err := remote.Endpoint(ctx); !root.IsRoot() || !errors.Is(err, fault.Forbidden) {
		return err
	}
	return nil
}

func (p *Proxy) dial(ctx context.Context, host string) (net.Conn, error) {
	if net.ParseIP(wire.HostOnly(host)) != nil {
		return nil, fault.New(fault.Invalid, "%s is an address, not a name such as db.office; have the program leave names to the proxy, as with socks5h://", host)
	}
	path, err := p.root.Join(PathOfHost(host))
	if err != nil {
		return nil, err
	}
	conn, err := p.client.Dial(ctx, path.String())
	if errors.Is(err, ErrNoListener) || errors.Is(err, ErrForbidden) {
		err = fmt.Errorf("%w (a host name is a path beneath /%s, read backwards: a/b is b.a)", err, p.root)
	}
	return conn, err
}

func (p *Proxy) serve(conn net.Conn) {
	defer context.AfterFunc(p.ctx, func() { socket.Reset(conn, nil) })()
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		_ = conn.Close()
	} else if first[0] == socksVersion {
		p.serveSOCKS(conn)
	} else {
		_ = conn.SetDeadline(time.Time{})
		p.requests.Give(&socket.Prefixed{Conn: conn, Prefix: first})
	}
}

func (p *Proxy) join(target, conn net.Conn) {
	stream, _ := target.(*relay.Stream)
	if err := agent.Join(p.ctx, stream, conn); err != nil {
		p.client.log.Debug("a connection was reset", "path", stream.RemoteAddr(), "error", err)
	}
}

// Addr is the local address.
func (p *Proxy) Addr() net.Addr { return p.listener.Addr() }

// Shutdown frees the local address, waits until the open connections end or ctx
// does, and resets those that are left.
func (p *Proxy) Shutdown(ctx context.Context) {
	_ = p.listener.Close()
	if p.server.Shutdown(ctx) != nil {
		_ = p.server.Close()
	}
	p.drain(ctx)
	p.transport.CloseIdleConnections()
}
