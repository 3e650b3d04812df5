package client

import (
	"cmp"
	"context"
	"io"
	"iter"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// Status is a name's links and traffic.
type Status = agent.Status

// LinkStatus is one of those links.
type LinkStatus = agent.LinkStatus

// Forwarder serves a local address by connecting each caller to a name.
type Forwarder struct {
	client  *Client
	path    names.Path
	remote  *agent.Remote
	release func()
	bound   io.Closer
	addr    net.Addr
	kind    wire.Kind
	*callers
}

// Forward binds local, which is a port on loopback, HOST:PORT, udp://HOST:PORT or
// unix://PATH; "" takes a free port. Without a scheme it is UDP if the name's listener
// is. It returns once the node has accepted the key for path, even if no listener is
// there yet. ctx bounds only that wait.
func (c *Client) Forward(ctx context.Context, path, local string) (_ *Forwarder, err error) {
	f := &Forwarder{client: c}
	if f.path, err = names.Parse(path); err != nil {
		return nil, err
	}
	at, err := locator.Parse(cmp.Or(local, "0"), "127.0.0.1")
	if err != nil {
		return nil, err
	}
	if at.Scheme == locator.HTTPS {
		return nil, fault.New(fault.Invalid, "the local address has no TLS; write it as a port, or as http://HOST:PORT")
	}
	// Bound first, so that a clash is reported even while the node is away.
	if err := f.bind(ctx, at); err != nil {
		return nil, err
	}
	if f.remote, f.release, err = c.reach(ctx, f.path); err != nil {
		_ = f.bound.Close()
		return nil, err
	}
	if err := f.matchKind(ctx, at, strings.Contains(local, "://")); err != nil {
		f.release()
		return nil, err
	}
	f.callers = newCallers()
	f.workers.Go(f.run)
	return f, nil
}

func (f *Forwarder) bind(ctx context.Context, at locator.Locator) error {
	if at.Scheme == locator.UDP {
		conn, err := at.ListenUDP(ctx)
		if err == nil {
			f.bound, f.addr = conn, conn.LocalAddr()
		}
		return err
	}
	listener, err := at.Listen(ctx)
	if err == nil {
		f.bound, f.addr = listener, listener.Addr()
	}
	return err
}

// matchKind leaves a socket of the listener's protocol bound, or none.
func (f *Forwarder) matchKind(ctx context.Context, at locator.Locator, explicit bool) error {
	endpoint, _, _ := f.remote.Endpoint(ctx) // reach has seen it succeed
	if f.kind = endpoint.Kind; f.kind == "" || (f.kind == wire.KindDatagram) == (at.Scheme == locator.UDP) {
		return nil
	}
	if _ = f.bound.Close(); explicit {
		return fault.New(fault.Invalid, "/%s is of kind %s, which %s:// cannot reach; give just a port", f.path, f.kind, at.Scheme)
	}
	at.Scheme = locator.UDP
	return f.bind(ctx, at)
}

// reach holds a name once the node has said that the key may send to it.
func (c *Client) reach(ctx context.Context, path names.Path) (*agent.Remote, func(), error) {
	if path.IsRoot() {
		return nil, nil, fault.New(fault.Invalid, "nothing can listen at the root; give a name such as office/db")
	}
	remote, release, err := c.consumer.Hold(path)
	if err != nil {
		return nil, nil, err
	}
	endpoint, _, err := remote.Endpoint(ctx)
	if err != nil {
		release()
		return nil, nil, err
	}
	if len(endpoint.Listeners) == 0 {
		c.log.Warn("no listener yet; connections are refused until one comes", "path", path)
	}
	return remote, release, nil
}

func (f *Forwarder) run() {
	switch bound := f.bound.(type) {
	case net.Listener:
		f.accept(bound, f.client.log, f.serve)
	case *net.UDPConn:
		complaints := rate.Sometimes{Interval: time.Second}
		(&datagram.Server{
			Flows: crowd.New(datagram.MaxFlows), Idle: datagram.FlowIdle,
			Backlog: func(string) *datagram.Backlog { return &f.client.backlog },
			Open: func(ctx context.Context, _, _ netip.AddrPort) (*relay.Stream, error) {
				return f.remote.Open(ctx, wire.StreamHeader{Purpose: wire.PurposeDatagrams})
			},
			Failed: func(err error) {
				complaints.Do(func() { f.client.log.Warn("cannot forward datagrams", "path", f.path, "error", err) })
			},
		}).Serve(bound)
	}
}

func (f *Forwarder) serve(conn net.Conn) {
	socket.Arm(conn) // Open may wait
	// No confirmation is awaited, so the first bytes leave with the stream's header.
	stream, err := f.remote.Open(f.ctx, wire.StreamHeader{})
	if err != nil {
		f.client.log.Warn("cannot forward a connection", "path", f.path, "error", err)
		socket.Reset(conn, err)
		return
	}
	// A reason means that it was not one of the two programs that reset it.
	if err := agent.Join(f.ctx, stream, conn); err != nil && fault.CodeOf(err) != fault.Internal && fault.CodeOf(err) != fault.Timeout {
		f.client.log.Warn("a connection failed", "path", f.path, "error", err)
	}
}

// Addr is the local address.
func (f *Forwarder) Addr() net.Addr { return f.addr }

// URL is the local address of an HTTP endpoint. It is "" for other kinds, and if no
// listener was there at the start.
func (f *Forwarder) URL() string {
	if _, tcp := f.addr.(*net.TCPAddr); !tcp || f.kind != wire.KindHTTP {
		return ""
	}
	return "http://" + f.addr.String() + "/"
}

// Status reports on the links to the name's listeners.
func (f *Forwarder) Status() Status { return f.remote.Status() }

// Routes yields a link each time the route to the name changes, until ctx ends.
// With several links, the route is direct only if all of them are.
func (f *Forwarder) Routes(ctx context.Context) iter.Seq[LinkStatus] {
	return func(yield func(LinkStatus) bool) {
		for last := ""; ctx.Err() == nil; {
			status, changed := f.remote.Watch()
			var worst LinkStatus
			for _, link := range status.Links {
				if link.Route != agent.RouteDown && worst.Route != agent.RouteRelayed {
					worst = link
				}
			}
			if worst.Route != "" && worst.Route != last {
				if last = worst.Route; !yield(worst) {
					return
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

// Shutdown frees the local address, waits until the open connections end or ctx
// does, and resets those that are left.
func (f *Forwarder) Shutdown(ctx context.Context) {
	_ = f.bound.Close()
	f.drain(ctx)
	f.release()
}
