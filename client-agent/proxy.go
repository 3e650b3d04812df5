package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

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

	ctx     context.Context // its end resets the connections
	cancel  context.CancelFunc
	workers sync.WaitGroup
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
	p.ctx, p.cancel = context.WithCancel(context.Background())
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
	p.workers.Go(func() {
		for conn := range port.Accept(p.listener, c.log) {
			p.workers.Go(func() { p.serve(conn) })
		}
	})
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
	defer context.AfterFunc(p.ctx, func() {
		stream.Reset(nil)
		socket.Reset(conn, nil)
	})()
	if err := relay.Join(stream, conn); err != nil {
		p.client.log.Debug("a connection was reset", "path", stream.RemoteAddr(), "error", err)
	}
}

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodConnect:
		p.tunnel(w, r)
	case r.URL.Scheme != "http":
		// All that a web page can send to this port has this form, whatever its Host says.
		p.refuse(w, r, fault.New(fault.Forbidden, "this is a proxy, not a web server; set it as a program's HTTP or SOCKS5 proxy"))
	case fromAnotherSite(r):
		p.refuse(w, r, fault.New(fault.Forbidden, "a page of another site may not use this proxy; open the address yourself"))
	default:
		_ = http.NewResponseController(w).EnableFullDuplex() // it is HTTP/1
		(&httputil.ReverseProxy{
			Rewrite:   func(request *httputil.ProxyRequest) { request.Out.URL.RawQuery = r.URL.RawQuery },
			Transport: p.transport, FlushInterval: -1, ErrorLog: p.server.ErrorLog, ErrorHandler: p.refuse,
		}).ServeHTTP(w, r)
	}
}

// fromAnotherSite reports whether a browser says that it asks on behalf of another host's page.
func fromAnotherSite(r *http.Request) bool {
	for _, name := range [...]string{"Origin", "Referer"} {
		if page := r.Header.Get(name); page != "" {
			if from, err := url.Parse(page); err != nil || wire.HostOnly(from.Host) != wire.HostOnly(r.Host) {
				return true
			}
		}
	}
	return r.Header.Get("Sec-Fetch-Site") == "cross-site"
}

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request) {
	p.workers.Add(1) // the server's own count ends when the connection is taken
	defer p.workers.Done()
	target, err := p.dial(p.ctx, r.Host)
	if err != nil {
		p.refuse(w, r, err)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		socket.Reset(target, nil)
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = target.Write(early) // the next write of either notices
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	p.join(target, conn)
}

func (p *Proxy) refuse(w http.ResponseWriter, r *http.Request, err error) {
	code := fault.CodeOf(err)
	status := code.HTTPStatus()
	switch {
	case fault.Refused(err):
		status = http.StatusForbidden
	case code == fault.Internal:
		status = http.StatusBadGateway
	}
	if r.Context().Err() == nil {
		p.client.log.Warn("cannot serve a request", "host", r.Host, "error", err)
	}
	w.Header().Set(wire.ErrorHeader, string(code))
	http.Error(w, err.Error(), status)
}

// Addr is the local address.
func (p *Proxy) Addr() net.Addr { return p.listener.Addr() }

// Shutdown frees the local address, waits until the open connections end or ctx
// does, and resets those that are left.
func (p *Proxy) Shutdown(ctx context.Context) {
	_ = p.listener.Close()
	defer context.AfterFunc(ctx, p.cancel)()
	if p.server.Shutdown(ctx) != nil {
		_ = p.server.Close()
	}
	p.workers.Wait()
	p.cancel()
	p.transport.CloseIdleConnections()
}
