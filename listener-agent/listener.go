// Package listener serves a name in Halfway's tree from behind any firewall. It
// only dials out.
//
// Listen gives a net.Listener for a program to serve itself. Expose passes each
// connection on to a target, as `halfway expose` does.
package listener

import (
	"context"
	"net"
	"sync"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// Listener is a net.Listener at a name. Its connections have CloseWrite, and their
// RemoteAddr is the name of the consumer's key.
type Listener struct {
	*Endpoint
	streams chan *relay.Stream // unbuffered; the streams that wait are bounded by the link's budget
	closed  chan struct{}
	close   func()
}

// Listen registers at path. It waits for as long as ctx allows while the node is
// out of reach; after that, ctx does not matter, and the listener reconnects by itself.
func Listen(ctx context.Context, c credentials.Credentials, path string, options ...Option) (*Listener, error) {
	l := &Listener{streams: make(chan *relay.Stream), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	var err error
	if l.Endpoint, err = register(ctx, c, path, wire.KindStream, newSettings(options), l.queue); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Listener) queue(ctx context.Context, stream *relay.Stream, _ wire.Peer) {
	if purpose := stream.Header().Purpose; purpose != wire.PurposePayload {
		stream.Reset(fault.New(fault.NotAllowed, "/%s carries byte streams, not %.40q; connect to it over TCP", l.path, purpose))
		return
	}
	broken := make(chan struct{})
	stream.OnBreak(sync.OnceFunc(func() { close(broken) }))
	select {
	case l.streams <- stream:
		return
	case <-broken:
	case <-l.closed:
	case <-ctx.Done():
	}
	stream.Reset(fault.New(fault.TargetRefused, "the listener of /%s is closing", l.path))
}

// Accept implements net.Listener. It fails for good if the key is revoked.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case stream := <-l.streams:
		stream.Confirm()
		return stream, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-l.Done():
		return nil, l.Err()
	}
}

// Addr implements net.Listener. It is the path.
func (l *Listener) Addr() net.Addr { return l.addr() }

// Close stops accepting and leaves the registry. As with TCP, connections that are
// open go on; the listener's resources go when the last is closed. A program that
// is about to exit calls Shutdown, which waits for that.
func (l *Listener) Close() error {
	l.close()
	l.listener.Drain()
	if l.busy() {
		go l.Endpoint.Shutdown(context.Background())
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	l.Endpoint.Shutdown(ctx)
	return nil
}

// Shutdown stops accepting, waits until the open connections are closed or ctx
// ends, and resets those that are left.
func (l *Listener) Shutdown(ctx context.Context) {
	l.close()
	l.Endpoint.Shutdown(ctx)
}
