// Package servicebus speaks Azure Service Bus's dialect of AMQP 1.0. It
// authorises and translates; the rules are the broker's.
package servicebus

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
)

// Limits of one namespace on one node.
const (
	MaxConnections = 10_000
	maxMemory      = 1 << 30 // see amqp.Budget
	maxLongBatches = 2       // being decoded at once
)

// Namespaces says where a namespace's entities are.
type Namespaces interface {
	// DialOwner returns nil if this node owns the namespace. Otherwise it returns
	// a connection that the owner gives to its Server.ServeForwarded.
	DialOwner(ctx context.Context, namespace string) (net.Conn, error)
	// Broker returns the broker of a namespace that this node owns. The
	// namespace's connections are closed when it stops.
	Broker(ctx context.Context, namespace string) (*broker.Broker, error)
}

// Service serves a kind of entity that this package does not know, such as
// event hubs. It checks rights itself, with Client.Allow and Client.Guard.
type Service interface {
	// Serves reports whether path is at or beneath one of its entities.
	Serves(ctx context.Context, namespace string, path names.Path) bool
	// Attach accepts a link, or returns why not. It runs in the connection's reader.
	Attach(c *Client, link *amqp.Link, a Address) error
	// Manage carries out a request to an entity's management node, or one to the
	// namespace's whose "name" property is the entity. It may wait.
	Manage(ctx context.Context, c *Client, r *Request) error
}

// Server is the front end. Set its fields before the first connection.
type Server struct {
	Keys       *keys.Keyring
	Namespaces Namespaces
	// NamespaceOf returns the namespace that a host name selects, or "".
	NamespaceOf func(host string) string
	Services    []Service
	Audit       *slog.Logger
	// DrainTimeout is how long, when a connection's context ends, its client has to settle what it holds.
	DrainTimeout time.Duration

	setUp    sync.Once
	protocol amqp.Server

	mu      sync.Mutex
	tenants map[*broker.Broker]*tenant
}

// tenant is the connections that use one broker.
type tenant struct {
	conns   map[*amqp.Conn]struct{}
	budget  amqp.Budget
	vacated chan struct{}
	turns   chan struct{} // see convert.Decoder
}

// Serve runs a connection until it or ctx ends. host is the name that the client
// gave to TLS or HTTP, or "".
func (s *Server) Serve(ctx context.Context, socket net.Conn, host string) {
	s.serve(ctx, socket, &Client{namespace: s.NamespaceOf(host)})
}

// ServeForwarded is Serve for a connection that another node has passed on. It is not passed on again.
func (s *Server) ServeForwarded(ctx context.Context, socket net.Conn, namespace string) {
	s.serve(ctx, socket, &Client{namespace: namespace, forwarded: true})
}

func (s *Server) serve(ctx context.Context, socket net.Conn, c *Client) {
	s.setUp.Do(func() {
		s.protocol = amqp.Server{ContainerID: "halfway", Mechanisms: []string{"PLAIN", "MSSBCBS", "ANONYMOUS"}, DrainTimeout: s.DrainTimeout}
	})
	// What a client has asked for goes on while a stopping node lets it finish.
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	err := s.protocol.Serve(ctx, socket, func(conn *amqp.Conn) amqp.Handler {
		c.start(work, s, conn)
		return handler{c}
	})
	stopWork()
	c.tasks.Wait()
	c.claims.release()
	if c.broker != nil {
		s.leave(c.broker, c.conn)
	}
	s.Audit.Debug("AMQP connection ended", "namespace", c.namespace, "from", socket.RemoteAddr().String(), "error", err)
}

// Connections counts the authorised connections that this node serves.
func (s *Server) Connections() (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tenants {
		count += len(t.conns)
	}
	return count
}

// join adds a connection to its tenant. It must leave, even after an error.
func (s *Server) join(b *broker.Broker, conn *amqp.Conn) (*tenant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tenants[b]
	if t == nil {
		t = &tenant{conns: map[*amqp.Conn]struct{}{}, budget: amqp.Budget{Bytes: maxMemory}, vacated: make(chan struct{}), turns: make(chan struct{}, maxLongBatches)}
		if s.tenants == nil {
			s.tenants = map[*broker.Broker]*tenant{}
		}
		s.tenants[b] = t
		go s.watch(b, t)
	}
	t.conns[conn] = struct{}{}
	if len(t.conns) > MaxConnections {
		return nil, fault.New(fault.Quota, "the namespace has its limit of %d connections; share them between senders and receivers", MaxConnections)
	}
	return t, b.Err() // if it has stopped, watch may have come and gone
}

// watch has the clients of a stopped broker connect again, and so find its successor.
func (s *Server) watch(b *broker.Broker, t *tenant) {
	select {
	case <-t.vacated:
	case <-b.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		for conn := range t.conns {
			conn.Close(amqp.AsError(b.Err(), amqp.ConnectionForced))
		}
	}
}

func (s *Server) leave(b *broker.Broker, conn *amqp.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tenants[b]
	if delete(t.conns, conn); len(t.conns) == 0 {
		delete(s.tenants, b)
		close(t.vacated)
	}
}
