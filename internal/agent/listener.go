package agent

import (
	"context"
	"crypto/rand"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wait"
	"example.com/halfway/internal/wire"
)

// farewellTimeout is how long a leaving listener waits for the node to take note.
const farewellTimeout = 2 * time.Second

// Listener keeps an Acceptor registered at a name, through every reconnection.
type Listener struct {
	*Acceptor
	session  *Session
	instance string
	want     wire.Listen
	dropped  chan struct{} // holds one token for keep
	public   atomic.Pointer[wire.PublicAddress]
	via      atomic.Pointer[channel] // on which it is registered

	ctx     context.Context
	cancel  context.CancelCauseFunc
	keeping sync.WaitGroup
}

// Listen registers at path. It waits while the node is out of reach.
func (s *Session) Listen(ctx context.Context, end End, path names.Path, want wire.Listen, handle Handler) (*Listener, error) {
	if err := want.Front.Check(); err != nil {
		return nil, err
	}
	want.Fingerprint = end.Identity.Fingerprint()
	l := &Listener{Acceptor: NewAcceptor(end, path, handle), session: s, instance: rand.Text(), want: want, dropped: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancelCause(s.ctx)
	s.mu.Lock()
	s.listeners[l.instance] = l
	s.mu.Unlock()

	var retry backoff
	err := l.register(ctx)
	for fault.Retryable(err) && s.ctx.Err() == nil && retry.wait(ctx, nil) {
		err = l.register(ctx)
	}
	if err != nil {
		l.Shutdown(ctx)
		return nil, err
	}
	l.keeping.Go(l.keep)
	return l, nil
}

func (l *Listener) register(ctx context.Context) error {
	c, err := l.session.await(ctx)
	if err != nil {
		return err
	}
	want := l.want
	want.Draining = l.isDraining()
	reply, err := c.request(ctx, wire.Message{Type: wire.TypeListen, Path: l.path, Instance: l.instance, Listen: &want})
	if err == nil {
		l.public.Store(reply.Public)
		l.via.Store(c)
		if l.isDraining() && !want.Draining {
			l.tell(wire.TypeDrain) // Drain's own word may have overtaken the registration
		}
	}
	return err
}

// keep registers again after each loss. If the name has been taken meanwhile, it
// waits for it: a listener that has served should not need a restart.
func (l *Listener) keep() {
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-l.via.Load().ctx.Done():
		case <-l.dropped:
		}
		l.via.Store(nil)
		var retry backoff
		for complained := false; ; complained = true {
			err := l.register(l.ctx)
			if err == nil {
				break
			}
			if fault.Refused(err) {
				l.cancel(err)
			} else if !complained && l.ctx.Err() == nil {
				l.end.Log.Warn("cannot listen again yet; retrying", "path", l.path, "error", err)
			}
			if !retry.wait(l.ctx, nil) {
				return
			}
		}
	}
}

func (l *Listener) notified(m wire.Message) {
	switch m.Type {
	case wire.TypeOffer:
		l.Offer(m.Ticket, m.Peer)
	case wire.TypeDropped:
		wait.Nudge(l.dropped)
	}
}

// tell informs the node, if there is one to inform.
func (l *Listener) tell(what wire.MessageType) {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	if c := l.session.current(); c != nil {
		_, _ = c.request(ctx, wire.Message{Type: what, Instance: l.instance})
	}
}

// Drain takes the listener out of the registry and stops new streams. Those that
// are open go on, and can still be resumed.
func (l *Listener) Drain() {
	if !l.isDraining() {
		l.Acceptor.Drain()
		l.tell(wire.TypeDrain)
	}
}

// Shutdown drains until no stream is open or ctx ends, and gives up the name.
func (l *Listener) Shutdown(ctx context.Context) {
	l.Drain()
	l.Acceptor.Shutdown(ctx)
	l.cancel(net.ErrClosed)
	l.keeping.Wait()
	l.tell(wire.TypeUnlisten)
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	delete(l.session.listeners, l.instance)
}

// Context ends when the listener does. Its cause is the node's refusal, or net.ErrClosed.
func (l *Listener) Context() context.Context { return l.ctx }

// Registered reports whether the node knows the listener at this moment.
func (l *Listener) Registered() bool {
	c := l.via.Load()
	return c != nil && c.ctx.Err() == nil && l.ctx.Err() == nil
}

// Public is where callers without an agent find the endpoint, or nil.
func (l *Listener) Public() *wire.PublicAddress { return l.public.Load() }
