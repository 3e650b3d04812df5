package listener

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// PacketConn is a net.PacketConn at a name. Each flow has an address of its own, which
// works for as long as the flow lasts.
type PacketConn struct {
	*Endpoint
	arrivals chan arrival // unbuffered: what waits is in the flows' streams
	backlog  datagram.Backlog
	flows    atomic.Int64
	closed   context.Context
	close    context.CancelFunc

	mu       sync.Mutex
	deadline time.Time
	moved    chan struct{} // closed and replaced when the deadline is set
}

type arrival struct {
	datagram []byte
	from     *flowAddr
}

type flowAddr struct {
	name    string
	replies *datagram.Queue
}

func (*flowAddr) Network() string  { return "halfway" }
func (a *flowAddr) String() string { return a.name }

// ListenPacket is Listen for datagrams.
func ListenPacket(ctx context.Context, c credentials.Credentials, path string, options ...Option) (_ *PacketConn, err error) {
	p := &PacketConn{arrivals: make(chan arrival), moved: make(chan struct{})}
	p.closed, p.close = context.WithCancel(context.Background())
	if p.Endpoint, err = register(ctx, c, path, wire.KindDatagram, newSettings(options), p.serve); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *PacketConn) serve(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
	if !hasPurpose(stream, wire.PurposeDatagrams, "UDP") {
		return
	}
	defer func() { _ = stream.Close() }()
	stream.Confirm()
	caller := peer.Key
	if peer.Node {
		caller = stream.Header().Source.String()
	}
	from := &flowAddr{fmt.Sprintf("%s#%d", caller, p.flows.Add(1)), datagram.NewQueue(&p.backlog)}
	defer context.AfterFunc(p.closed, from.replies.Close)()
	var replying sync.WaitGroup
	defer replying.Wait()
	defer from.replies.Discard()
	replying.Go(func() {
		_ = from.replies.Drain(stream) // either way the flow is over
		_ = stream.Close()
	})
	_ = datagram.Receive(stream, func(received []byte) {
		select {
		case p.arrivals <- arrival{bytes.Clone(received), from}:
		case <-p.closed.Done():
		case <-ctx.Done():
		}
	})
}

// ReadFrom implements net.PacketConn. It fails for good if the key is revoked.
func (p *PacketConn) ReadFrom(b []byte) (int, net.Addr, error) {
	for {
		p.mu.Lock()
		deadline, moved := p.deadline, p.moved
		p.mu.Unlock()
		var expired <-chan time.Time
		if !deadline.IsZero() {
			if !time.Now().Before(deadline) {
				return 0, nil, os.ErrDeadlineExceeded
			}
			expired = time.After(time.Until(deadline))
		}
		select {
		case a := <-p.arrivals:
			return copy(b, a.datagram), a.from, nil
		case <-p.closed.Done():
			return 0, nil, net.ErrClosed
		case <-p.Done():
			return 0, nil, p.Err()
		case <-expired:
		case <-moved:
		}
	}
}

// WriteTo sends to an address that ReadFrom returned. It does not block: a datagram is
// dropped if too many are waiting, or if the flow has ended.
func (p *PacketConn) WriteTo(b []byte, addr net.Addr) (int, error) {
	to, known := addr.(*flowAddr)
	switch {
	case p.closed.Err() != nil:
		return 0, net.ErrClosed
	case !known:
		return 0, fmt.Errorf("%v is not an address that ReadFrom returned", addr)
	case len(b) > datagram.MaxSize:
		return 0, syscall.EMSGSIZE
	}
	to.replies.Push(b)
	return len(b), nil
}

// LocalAddr implements net.PacketConn. It is the path.
func (p *PacketConn) LocalAddr() net.Addr { return p.addr() }

// SetDeadline implements net.PacketConn.
func (p *PacketConn) SetDeadline(t time.Time) error { return p.SetReadDeadline(t) }

// SetReadDeadline implements net.PacketConn.
func (p *PacketConn) SetReadDeadline(t time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.moved)
	p.deadline, p.moved = t, make(chan struct{})
	return nil
}

// SetWriteDeadline does nothing, since writes do not block.
func (*PacketConn) SetWriteDeadline(time.Time) error { return nil }

// Close sends what has been written, ends every flow, and gives up the name.
func (p *PacketConn) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	p.Shutdown(ctx)
	return nil
}

// Shutdown is Close, waiting for as long as ctx allows.
func (p *PacketConn) Shutdown(ctx context.Context) {
	p.listener.Drain()
	p.close()
	p.Endpoint.Shutdown(ctx)
}
