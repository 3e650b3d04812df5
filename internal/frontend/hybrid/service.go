// Package hybrid is Azure Relay's Hybrid Connections protocol.
//
// An Azure listener keeps a control channel to one node, which registers it like
// any other listener and is its end of links. A sender on that node is served at
// once. One on another node, and a consumer's agent, come over a link.
package hybrid

import (
	"context"
	"crypto/rand"
	"hash/maphash"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/socket"
	"example.com/halfway/rendezvous"
)

// Segment starts the path of every WebSocket of the protocol.
const Segment = "$hc"

// Limits. The times are Azure's.
const (
	// MaxSenders bounds the WebSockets and requests of a namespace's keys on one node.
	MaxSenders = 10_000

	acceptTimeout = 30 * time.Second
	answerTimeout = 60 * time.Second
	idleTimeout   = 60 * time.Second // within a body, and on a control channel
)

// Config is what a Service needs of its node.
type Config struct {
	Node       string // this node's id
	Gate       *gate.Gate
	Rendezvous *rendezvous.Service
	// End and Consumer give the node's ends of links in a namespace.
	End      func(namespace string) agent.End
	Consumer func(namespace string) *agent.Consumer
	// Backlog gives the room for a namespace's datagrams.
	Backlog func(namespace string) *datagram.Backlog
	// PassTo has another node answer a request.
	PassTo func(node string, w http.ResponseWriter, r *http.Request)
	// ServeTarget answers a request for an exposed HTTP target.
	ServeTarget http.HandlerFunc
	// Callers seats senders without a key. Idle, unless 0, ends their quiet WebSockets.
	Callers    *crowd.Crowd
	Idle       time.Duration
	Log, Audit *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Config
	secret []byte // signs rendezvous addresses
	pool   socket.Pool
	linked *http.Server // serves what comes over links
	inbox  *port.Handoff

	// serving ends at Drain, and running at Close.
	serving, running         context.Context
	stopServing, stopRunning context.CancelFunc
	workers                  sync.WaitGroup

	// turns spreads senders evenly. Endpoints that share one are still spread.
	turns [1024]atomic.Uint32
	seed  maphash.Seed
	// pauses holds a token for each refusal that is being delayed.
	pauses chan struct{}

	mu        sync.Mutex
	listeners map[string]*listener // by instance
	meetings  map[string]*meeting  // by id
	senders   map[string]int       // by namespace
}

// New returns a running service.
func New(config Config) *Service {
	s := &Service{
		Config: config, secret: []byte(rand.Text()), seed: maphash.MakeSeed(), pauses: make(chan struct{}, maxPauses),
		listeners: map[string]*listener{}, meetings: map[string]*meeting{}, senders: map[string]int{},
	}
	s.running, s.stopRunning = context.WithCancel(context.Background())
	s.serving, s.stopServing = context.WithCancel(s.running)
	s.serveLinks()
	return s
}

// Drain takes no more listeners or senders, and waits until those in hand have
// ended, or ctx does. Listeners are sent away once they owe no answer.
func (s *Service) Drain(ctx context.Context) {
	s.mu.Lock()
	s.stopServing()
	s.mu.Unlock()
	defer context.AfterFunc(ctx, s.stopRunning)()
	s.workers.Wait()
}

// Close cuts whatever is left.
func (s *Service) Close() {
	s.stopRunning()
	_ = s.linked.Close()
	s.Drain(s.running)
}

// enter counts a piece of work, until its caller calls s.workers.Done.
func (s *Service) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving.Err() != nil {
		return errLeaving()
	}
	s.workers.Add(1)
	return nil
}

func errLeaving() error { return fault.New(fault.Unavailable, "the node is shutting down; try again") }

// ServeSocket answers a request beneath /$hc.
func (s *Service) ServeSocket(w http.ResponseWriter, r *http.Request) {
	call, query := gate.From(r), r.URL.Query()
	err := frames.Check(r)
	switch action := strings.ToLower(query.Get(actionParameter)); {
	case err != nil:
	case action == actionListen:
		err = s.listen(w, r, call)
	case action == actionConnect:
		_, escaped, _ := strings.Cut(strings.TrimPrefix(call.RawRest, "/"), "/")
		s.Gate.Aim(r.Context(), call, "/"+escaped)
		err = s.send(w, r, call)
	case action == actionAccept || action == actionRequest:
		err = s.arrive(w, r, query)
	default:
		err = fault.New(fault.Invalid, "%s is %.40q; it must be listen or connect", actionParameter, action)
	}
	if err != nil {
		refuse(w, r, err)
	}
}

// ServeName answers a request at an endpoint's own URL: HTTP for an Azure listener,
// or a WebSocket for that or an exposed port.
func (s *Service) ServeName(w http.ResponseWriter, r *http.Request) {
	if err := s.send(w, r, gate.From(r)); err != nil {
		refuse(w, r, err)
	}
}

// Senders reports how many senders with a key a namespace has on this node.
func (s *Service) Senders(namespace string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.senders[namespace]
}

// whileKeyLasts calls end when the key is revoked or expires. What a token has
// opened outlives the token.
func (s *Service) whileKeyLasts(grant keys.Grant, end func(error)) (stop func()) {
	grant.Expires = grant.KeyExpires
	return s.Gate.Keys.Watch(grant, end)
}
