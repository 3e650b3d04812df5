package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// complaintInterval keeps an outage from filling the log.
const complaintInterval = 5 * time.Second

// Session is an agent's standing with a node or cluster: a control channel that is
// redialled until the key is refused. Any number of ends may share it.
type Session struct {
	node     *dial.Node
	log      *slog.Logger
	budget   relay.Budget
	upgrader Upgrader
	ctx      context.Context // ends with the session, and has the cause
	cancel   context.CancelCauseFunc
	workers  sync.WaitGroup
	doubting sync.Mutex

	mu         sync.Mutex
	channel    *channel // nil while the node is out of reach
	changed    beacon
	trouble    error // why it is
	complained time.Time
	listeners  map[string]*Listener
	guards     map[string]map[*guard]struct{} // by the peer's credential
	// Until noSpliceUntil carriers are WebSockets, because only those got through.
	noSpliceUntil time.Time
}

// Connect starts a session. It does not wait for the node. log may be nil.
func Connect(c credentials.Credentials, log *slog.Logger) (*Session, error) {
	node, err := dial.New(c)
	if err != nil {
		return nil, err
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	s := &Session{node: node, log: log, listeners: map[string]*Listener{}, guards: map[string]map[*guard]struct{}{}}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.upgrader = newUpgrader(s)
	s.workers.Go(s.run)
	return s, nil
}

// Options are the choices that listeners and consumers both have.
type Options struct {
	NoDirect     bool
	WebSocket    bool
	OfflineGrace time.Duration
	Identity     *relay.Identity // a fresh one if nil
}

// End returns a party to links that are introduced through the session.
func (s *Session) End(options Options) End {
	end := End{
		Exchange: s, Identity: options.Identity, Budget: &s.budget, Log: s.log,
		WebSocket: options.WebSocket, OfflineGrace: options.OfflineGrace,
	}
	if end.Identity == nil {
		end.Identity = relay.NewIdentity()
	}
	if !options.NoDirect {
		end.Upgrader = s.upgrader
	}
	return end
}

// Close ends the session. Shut its listeners and consumers down first.
func (s *Session) Close() {
	s.cancel(net.ErrClosed)
	s.workers.Wait()
}

// Context ends when the session does. Its cause is the node's refusal, or net.ErrClosed.
func (s *Session) Context() context.Context { return s.ctx }

// Node returns the address of the node that is connected, or why none is.
func (s *Session) Node() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.channel != nil:
		return s.channel.address, nil
	case s.ctx.Err() != nil:
		return "", context.Cause(s.ctx)
	case s.trouble != nil:
		return "", s.trouble
	}
	return "", fault.New(fault.Unavailable, "still connecting to the node at %s", s.node.Address())
}

func (s *Session) run() {
	defer func() { s.abortLinks(context.Cause(s.ctx)) }()
	var retry backoff
	var others []string
	var moving []movingLink
	for everConnected := false; s.ctx.Err() == nil; retry.wait(s.ctx, nil) {
		c, err := s.reach(others)
		if err == nil {
			since := time.Now()
			s.connected(c)
			leave(moving, true)
			var goodbye bool
			goodbye, err = c.serve(s.notified)
			if everConnected, others, moving = true, c.welcome.Load().Nodes, nil; goodbye {
				moving = s.relayedLinks()
			}
			if time.Since(since) > time.Second {
				retry = backoff{}
			}
		}
		// A certificate that was never trusted is a mistake; a new one may be a proxy's whim.
		if fault.Refused(err) || fault.CodeOf(err) == fault.NotAllowed || !everConnected && errors.Is(err, dial.ErrUntrusted) {
			s.cancel(err)
		}
		s.disconnected(err)
		leave(moving, false)
	}
}

func (s *Session) connected(c *channel) {
	s.mu.Lock()
	if s.trouble != nil {
		s.log.Info("connected to the node", "node", c.address)
	}
	s.channel, s.trouble = c, nil
	s.changed.light()
	credentials := s.resumeGuardsLocked()
	s.mu.Unlock()
	// Not here, since nothing reads the node's answers yet.
	s.workers.Go(func() {
		for _, credential := range credentials {
			c.send(wire.Message{Type: wire.TypeWatch, Credential: credential})
		}
	})
}

func (s *Session) disconnected(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil && (s.trouble == nil || s.trouble.Error() != cause.Error()) && time.Since(s.complained) > complaintInterval {
		s.complained = time.Now()
		s.log.Warn("the node is out of reach; retrying", "error", cause)
	}
	if s.channel != nil {
		s.suspendGuardsLocked()
	}
	s.channel, s.trouble = nil, cause
	s.changed.light()
}

func (s *Session) notified(m wire.Message) {
	if m.Type == wire.TypeRevoked {
		s.revoked(m.Credential, m.Err())
		return
	}
	s.mu.Lock()
	listener := s.listeners[m.Instance]
	s.mu.Unlock()
	if listener != nil {
		listener.notified(m)
	}
}

// await returns the control channel, once there is one.
func (s *Session) await(ctx context.Context) (*channel, error) {
	for {
		s.mu.Lock()
		c, changed := s.channel, s.changed.next()
		s.mu.Unlock()
		if c != nil && c.ctx.Err() == nil {
			return c, nil
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
			return nil, context.Cause(s.ctx)
		case <-ctx.Done():
			if _, trouble := s.Node(); trouble != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return nil, errors.Join(ctx.Err(), trouble)
			}
			return nil, ctx.Err()
		}
	}
}

// Doubt implements Exchange.
func (s *Session) Doubt(patience time.Duration) {
	if !s.doubting.TryLock() {
		return
	}
	defer s.doubting.Unlock()
	if c := s.current(); c != nil {
		defer time.AfterFunc(patience, func() { c.cancel(c.lost(context.DeadlineExceeded)) }).Stop()
		_, _ = c.request(c.ctx, wire.Message{Type: wire.TypePing})
	}
}

// current returns the control channel, or nil.
func (s *Session) current() *channel {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.channel
}

// Resolve implements Exchange.
func (s *Session) Resolve(ctx context.Context, path names.Path) (wire.Endpoint, <-chan struct{}, error) {
	c, err := s.await(ctx)
	if err != nil {
		return wire.Endpoint{}, nil, err
	}
	stale := c.staleness(path.Key())
	reply, err := c.request(ctx, wire.Message{Type: wire.TypeResolve, Path: path})
	if reply.Endpoint == nil {
		return wire.Endpoint{}, stale, err
	}
	return *reply.Endpoint, stale, err
}

// Introduce implements Exchange.
func (s *Session) Introduce(ctx context.Context, path names.Path, instance string, self sas.Fingerprint, webSocket bool) (net.Conn, relay.Route, error) {
	c, err := s.await(ctx)
	if err != nil {
		return nil, relay.RouteNone, err
	}
	reply, err := c.request(ctx, wire.Message{Type: wire.TypeIntroduce, Path: path, Instance: instance, Fingerprint: self})
	if err != nil {
		return nil, relay.RouteNone, err
	}
	return s.Redeem(ctx, reply.Ticket, webSocket)
}
