// Package rendezvous knows who is listening where. It keeps the agents' control
// channels, introduces consumers to listeners, and joins their carriers.
//
// Endpoints and listeners are records in the directory, so every node of a cluster
// sees them and a restarted node still holds their names. Links are the agents'
// own: nothing about them is stored.
package rendezvous

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// Limits of one namespace on one node.
const (
	MaxSessions      = 20_000
	MaxRegistrations = 20_000
	MaxPipes         = 20_000 // relayed carriers, with those still waiting for a side
)

// Cluster reaches the other nodes. Its methods mirror the Service's of those names.
type Cluster interface {
	// Alive reports whether another node is running, as far as is known.
	Alive(node string) bool
	// Dial connects to a node's port, without TLS.
	Dial(ctx context.Context, node string) (net.Conn, error)
	Deliver(ctx context.Context, node, registration string, offer Offer) error
	Probe(ctx context.Context, node, registration string) bool
}

// Config is what a Service needs.
type Config struct {
	Node      string // this node's id
	Directory *directory.Directory
	Keys      *keys.Keyring
	Tree      *registry.Tree
	Cluster   Cluster
	Front     FrontConfig
	// Welcome describes the node to an agent.
	Welcome    func() wire.Welcome
	Log, Audit *slog.Logger
}

// Service is the rendezvous of one node. It is safe for concurrent use.
type Service struct {
	Config
	ctx  context.Context // ends at Close
	stop context.CancelFunc
	// inviting ends at Drain, and with it the pipes that still lack a side.
	inviting     context.Context
	stopInviting context.CancelFunc
	splicer      socket.Splicer
	relayed      atomic.Int64
	absences     absences
	departed     atomic.Int64 // since the last prune

	workers, pipes sync.WaitGroup

	mu            sync.Mutex
	leaving       bool
	sessions      map[*session]struct{}
	registrations map[string]*Registration        // by their id
	watchers      map[string]map[*func()]struct{} // by endpoint
	tickets       map[wire.Ticket]*meeting
	awaited       map[string]map[*meeting]struct{} // by the registration that they wait for
	usage         map[usageKey]int
	meters        map[string]*atomic.Int64 // relayed bytes, by namespace
}

type usageKey struct{ namespace, resource string }

// Start returns a running service, having noted which listeners went with a node.
func Start(ctx context.Context, config Config) (*Service, error) {
	s := &Service{
		Config: config, sessions: map[*session]struct{}{}, registrations: map[string]*Registration{},
		watchers: map[string]map[*func()]struct{}{}, tickets: map[wire.Ticket]*meeting{}, usage: map[usageKey]int{},
		meters: map[string]*atomic.Int64{}, awaited: map[string]map[*meeting]struct{}{},
	}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.inviting, s.stopInviting = context.WithCancel(s.ctx)
	if err := s.sweep(ctx); err != nil {
		s.stop()
		return nil, err
	}
	context.AfterFunc(s.ctx, listenerTable.Subscribe(s.Directory, s.listenerChanged))
	context.AfterFunc(s.ctx, departureTable.Subscribe(s.Directory, func(_ string, before, _ *Departure) {
		if before == nil {
			s.departed.Add(1)
		}
	}))
	s.workers.Go(s.sweepRegularly)
	return s, nil
}

// Drain sends the agents away, and waits until they have left their pipes. They
// do that at once if they have no streams or find another node.
func (s *Service) Drain(ctx context.Context) {
	s.stopInviting()
	s.mu.Lock()
	s.leaving = true
	for session := range s.sessions {
		session.end(errLeaving())
	}
	s.mu.Unlock()
	defer context.AfterFunc(ctx, s.stop)()
	s.pipes.Wait()
}

func errLeaving() error { return fault.New(fault.Unavailable, "the node is shutting down; try again") }

// Close cuts whatever is left.
func (s *Service) Close() {
	s.stop()
	s.Drain(s.ctx)
	s.workers.Wait()
	s.splicer.Close()
}

// reserveLocked takes one of a namespace's limited resources.
func (s *Service) reserveLocked(namespace, resource string, limit int) (release func(), err error) {
	key := usageKey{namespace, resource}
	if s.leaving {
		return nil, errLeaving()
	}
	if s.usage[key] >= limit {
		return nil, fault.New(fault.Busy, "namespace %q has its limit of %d %s on this node; stop some, or add a node", namespace, limit, resource)
	}
	s.usage[key]++
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.usage[key]--; s.usage[key] == 0 {
			delete(s.usage, key)
		}
	}), nil
}

// The resources that are counted.
const (
	ResourceAgents    = "agents"
	ResourceListeners = "listeners"
	ResourcePipes     = "pipes"
)

// Usage reports how much of a resource each namespace holds on this node.
func (s *Service) Usage(resource string) map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	usage := map[string]int{}
	for key, count := range s.usage {
		if key.resource == resource {
			usage[key.namespace] = count
		}
	}
	return usage
}

// RelayedBytes is what has passed between agents through this node.
func (s *Service) RelayedBytes() int64 { return s.relayed.Load() }

// RelayedBytesOf is the part of that in a namespace's pipes which this node arranged.
func (s *Service) RelayedBytesOf(namespace string) int64 { return s.meter(namespace).Load() }

func (s *Service) meter(namespace string) *atomic.Int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meters[namespace] == nil {
		s.meters[namespace] = new(atomic.Int64)
	}
	return s.meters[namespace]
}
