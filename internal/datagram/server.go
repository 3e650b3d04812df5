package datagram

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wait"
	"example.com/halfway/relay"
)

const (
	// MaxFlows bounds those of a node's public ports together, or of one local port.
	MaxFlows = 4000
	// FlowIdle is how long a flow lasts with no datagram either way.
	FlowIdle = time.Minute

	// retryPause is how long a flow that has failed drops datagrams before it tries again.
	retryPause = 250 * time.Millisecond
	// socketBuffer is asked of the system, so that a burst outlasts a pause of the reader.
	socketBuffer = 4 << 20
)

// Server turns the senders to a UDP socket into flows.
type Server struct {
	// Flows may be shared by several servers. The busiest gives up its quietest flow.
	Flows *crowd.Crowd
	Idle  time.Duration
	// Admit, unless nil, says whose datagrams are taken, and to which namespace they are charged.
	Admit   func(source netip.Addr) (namespace string, ok bool)
	Backlog func(namespace string) *Backlog
	Open    func(ctx context.Context, source, destination netip.AddrPort) (*relay.Stream, error)
	// Failed is told why a flow could not start or was reset.
	Failed func(error)
}

type flow struct {
	*Queue
	source netip.AddrPort
	local  netip.AddrPort
	cancel context.CancelFunc
	active atomic.Bool // since the last look
}

type flowTable struct {
	mu    sync.Mutex
	flows map[netip.AddrPort]*flow
}

// Serve returns when the socket has been closed and its flows have ended.
func (s *Server) Serve(conn *net.UDPConn) {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	_ = conn.SetReadBuffer(socketBuffer) // the system may allow less
	socket, table := newSocket(conn), flowTable{flows: map[netip.AddrPort]*flow{}}
	for {
		datagram, source, err := socket.receive()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		namespace, admitted := names.DefaultNamespace, err == nil // an error is about an earlier datagram
		if admitted && s.Admit != nil {
			namespace, admitted = s.Admit(source.Addr())
		}
		if !admitted {
			continue
		}
		table.mu.Lock()
		f := table.flows[source]
		if f == nil {
			flowing, cancel := context.WithCancel(ctx)
			f = &flow{Queue: NewQueue(s.Backlog(namespace)), source: source, local: socket.lastDestination(), cancel: cancel}
			table.flows[source] = f
			seat := s.Flows.Admit(namespace, crowd.Port(int(f.local.Port())), cancel)
			workers.Go(func() {
				s.run(flowing, f, socket, seat)
				table.mu.Lock()
				defer table.mu.Unlock()
				delete(table.flows, source)
			})
		}
		table.mu.Unlock()
		f.active.Store(true)
		f.Push(datagram)
	}
}

func (s *Server) run(ctx context.Context, f *flow, socket *socket, seat *crowd.Seat) {
	defer seat.Leave()
	defer f.cancel()
	err := s.carry(ctx, f, socket, seat)
	if f.Discard(); err != nil && ctx.Err() == nil {
		s.Failed(err)
		wait.Sleep(ctx, retryPause)
	}
}

func (s *Server) carry(ctx context.Context, f *flow, socket *socket, seat *crowd.Seat) error {
	stream, err := s.Open(ctx, netip.AddrPortFrom(f.source.Addr().Unmap(), f.source.Port()), f.local)
	if err != nil {
		return err
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	defer f.Discard()
	defer func() { _ = stream.Close() }()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	sending.Go(func() { _ = f.Drain(stream) }) // Receive reports a failure
	defer seat.Watch(s.Idle, func() bool { return f.active.Swap(false) }, f.cancel)()
	send := socket.sender(f.source, f.local.Addr())
	return Receive(stream, func(datagram []byte) {
		f.active.Store(true)
		send(datagram)
	})
}
