// Package ports serves the public TCP and UDP ports that listeners have claimed.
package ports

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
	"example.com/halfway/rendezvous"
)

// retryInterval is for a claimed port that another program holds on this node.
const retryInterval = 2 * time.Second

// Config is what a Server needs.
type Config struct {
	// Host is where the ports are bound, or "" for every address.
	Host  string
	Range rendezvous.PortRange
	// Idle is how long a TCP connection may carry nothing, or 0 for ever.
	Idle           time.Duration
	Callers, Flows *crowd.Crowd
	Backlog        func(namespace string) *datagram.Backlog
	Log            *slog.Logger
}

// Server follows the claims, and binds and frees the ports.
type Server struct {
	Config

	service  *rendezvous.Service
	consumer func(namespace string) *agent.Consumer
	ctx      context.Context // its end resets the connections
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	mu      sync.Mutex
	bound   map[rendezvous.Port]io.Closer // nil once stopped
	failing map[rendezvous.Port]bool
}

// New returns a server with no ports. Call Start.
func New(config Config) *Server {
	s := &Server{Config: config, bound: map[rendezvous.Port]io.Closer{}, failing: map[rendezvous.Port]bool{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *Server) listen(port rendezvous.Port) (io.Closer, error) {
	address := net.JoinHostPort(s.Host, strconv.Itoa(port.Number))
	if port.Network == wire.KindDatagram.Network() {
		return new(net.ListenConfig).ListenPacket(s.ctx, port.Network, address)
	}
	return new(net.ListenConfig).Listen(s.ctx, port.Network, address)
}

// CanBind says why a port cannot be served here.
func (s *Server) CanBind(port rendezvous.Port) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bound[port] != nil {
		return nil
	}
	socket, err := s.listen(port)
	if err != nil {
		return err
	}
	return socket.Close()
}

// Start binds the ports that are claimed, and follows the claims until ctx ends.
func (s *Server) Start(ctx context.Context, service *rendezvous.Service, consumer func(namespace string) *agent.Consumer) {
	s.service, s.consumer = service, consumer
	unwatch := service.WatchPorts(s.follow)
	for port := range service.Ports() {
		s.follow(port)
	}
	s.workers.Go(func() {
		defer s.unbindAll()
		defer unwatch()
		for ticker := time.Tick(retryInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker:
			}
			s.mu.Lock()
			failing := slices.Collect(maps.Keys(s.failing))
			s.mu.Unlock()
			for _, port := range failing {
				s.follow(port)
			}
		}
	})
}

// follow makes a port bound exactly if it is claimed. Connections outlive a claim.
func (s *Server) follow(port rendezvous.Port) {
	s.mu.Lock()
	defer s.mu.Unlock()
	claimed, socket := s.service.AtPort(port) != nil, s.bound[port]
	complained := s.failing[port]
	delete(s.failing, port)
	switch {
	case s.bound == nil:
	case !claimed && socket != nil:
		_ = socket.Close()
		delete(s.bound, port)
	case !claimed || socket != nil:
	case !s.Range.Contains(port.Number):
		s.Log.Warn("a listener holds a port outside this node's --public-ports, so it is not served here", "port", port)
	default:
		socket, err := s.listen(port)
		if err == nil {
			s.bound[port] = socket
			s.workers.Go(func() { s.serve(port, socket) })
		} else if s.failing[port] = true; !complained {
			s.Log.Error("cannot open a public port; retrying", "port", port, "error", err)
		}
	}
}

func (s *Server) unbindAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.bound {
		_ = socket.Close()
	}
	s.bound = nil
}

// Wait, once Start's context has ended, waits until the connections end or ctx does,
// and resets those that are left.
func (s *Server) Wait(ctx context.Context) {
	defer context.AfterFunc(ctx, s.cancel)()
	s.workers.Wait()
	s.cancel()
}

// admitting returns the endpoint at a port if a caller may reach it, or nil.
func (s *Server) admitting(port rendezvous.Port, caller netip.Addr) *rendezvous.Endpoint {
	if endpoint := s.service.AtPort(port); endpoint != nil && endpoint.Front.Admits(caller) {
		return endpoint
	}
	return nil
}

func (s *Server) open(ctx context.Context, port rendezvous.Port, header wire.StreamHeader) (*relay.Stream, error) {
	refusal := func() error {
		return fault.New(fault.Forbidden, "%s may not call the port %s", header.Source.Addr(), port)
	}
	endpoint := s.admitting(port, header.Source.Addr())
	if endpoint == nil {
		return nil, refusal()
	}
	stream, err := s.consumer(endpoint.Namespace).Open(ctx, endpoint.Path, header)
	if err != nil {
		return nil, err
	}
	// Meanwhile a private listener may have taken the name.
	if now := s.admitting(port, header.Source.Addr()); now == nil || now.Namespace != endpoint.Namespace || !now.Path.Equal(endpoint.Path) {
		stream.Reset(nil)
		return nil, refusal()
	}
	return stream, nil
}
