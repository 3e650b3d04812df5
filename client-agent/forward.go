package client

import (
	"context"
	"errors"
	"iter"
	"net"
	"sync"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// acceptPause is for when descriptors have run out.
const acceptPause = 50 * time.Millisecond

// Status is a name's links and traffic.
type Status = agent.Status

// LinkStatus is one of those links.
type LinkStatus = agent.LinkStatus

// Forwarder serves a local address by connecting each caller to a name.
type Forwarder struct {
	client   *Client
	path     names.Path
	remote   *agent.Remote
	release  func()
	listener net.Listener

	ctx     context.Context // its end resets the connections
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// Forward binds local, which is a port on loopback, HOST:PORT or unix://PATH; ""
// takes a free port. It returns once the node has accepted the key for path, even
// if no listener is there yet. ctx bounds only that wait.
func (c *Client) Forward(ctx context.Context, path, local string) (_ *Forwarder, err error) {
	f := &Forwarder{client: c}
	if f.path, err = names.Parse(path); err != nil {
		return nil, err
	}
	if local == "" {
		local = "0"
	}
	at, err := locator.Parse(local, "127.0.0.1")
	if err != nil {
		return nil, err
	}
	if f.listener, err = at.Listen(ctx); err != nil {
		return nil, err
	}
	if f.remote, f.release, err = c.reach(ctx, f.path); err != nil {
		_ = f.listener.Close()
		return nil, err
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.workers.Go(f.accept)
	return f, nil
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

func (f *Forwarder) accept() {
	for {
		conn, err := f.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			f.client.log.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		f.workers.Go(func() { f.serve(conn) })
	}
}

func (f *Forwarder) serve(conn net.Conn) {
	// No confirmation is awaited, so the first bytes leave with the stream's header.
	stream, err := f.remote.Open(f.ctx, wire.StreamHeader{})
	if err != nil {
		f.client.log.Warn("cannot forward a connection", "path", f.path, "error", err)
		socket.Reset(conn, err)
		return
	}
	defer context.AfterFunc(f.ctx, func() {
		stream.Reset(nil)
		socket.Reset(conn, nil)
	})()
	// A reason means that it was not one of the two programs that reset it.
	if err := relay.Join(stream, conn); err != nil && fault.CodeOf(err) != fault.Internal && fault.CodeOf(err) != fault.Timeout {
		f.client.log.Warn("a connection failed", "path", f.path, "error", err)
	}
}

// Addr is the local address.
func (f *Forwarder) Addr() net.Addr { return f.listener.Addr() }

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
	_ = f.listener.Close()
	defer context.AfterFunc(ctx, f.cancel)()
	f.workers.Wait()
	f.cancel()
	f.release()
}
