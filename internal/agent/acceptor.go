package agent

import (
	"context"
	"maps"
	"slices"
	"sync"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// Limits of one listener. A consumer past them is turned away, and tries again.
const (
	MaxLinks      = 10_000
	maxHandshakes = 1024
)

// Handler serves one stream from peer, and closes it. It calls Confirm once the
// stream has a target. ctx ends when the listener closes.
type Handler func(ctx context.Context, stream *relay.Stream, peer wire.Peer)

// Acceptor is the listener's end of all links to one listener.
type Acceptor struct {
	end    End
	path   names.Path
	handle Handler
	ctx    context.Context
	cancel context.CancelFunc

	handshakes chan struct{}
	workers    sync.WaitGroup // handshakes, and each link's keeper

	mu       sync.Mutex
	links    map[linkKey]*acceptedLink
	past     Status
	draining chan struct{} // closed by Drain
	closed   bool
}

// A link can be resumed only with the key that began it.
type linkKey struct {
	peer sas.Fingerprint
	id   relay.LinkID
}

type acceptedLink struct {
	*relay.Link
	peer wire.Peer
}

// NewAcceptor returns an acceptor with no links.
func NewAcceptor(end End, path names.Path, handle Handler) *Acceptor {
	a := &Acceptor{end: end, path: path, handle: handle, handshakes: make(chan struct{}, maxHandshakes), links: map[linkKey]*acceptedLink{}, draining: make(chan struct{})}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	return a
}

// Offer goes to meet a consumer. It does not block.
func (a *Acceptor) Offer(ticket wire.Ticket, peer wire.Peer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return
	}
	select {
	case a.handshakes <- struct{}{}:
	default:
		return
	}
	a.workers.Go(func() {
		defer func() { <-a.handshakes }()
		if err := a.meet(ticket, peer); err != nil && a.ctx.Err() == nil {
			a.end.Log.Warn("cannot meet a consumer", "path", a.path, "key", peer.Key, "error", err)
		}
	})
}

func (a *Acceptor) meet(ticket wire.Ticket, peer wire.Peer) error {
	ctx, cancel := context.WithTimeout(a.ctx, attachTimeout)
	defer cancel()
	conn, route, err := a.end.Exchange.Redeem(ctx, ticket, a.end.WebSocket)
	if err != nil {
		return err
	}
	carrier, err := relay.SecureAsListener(ctx, conn, route, a.end.Identity.TLS(peer.Fingerprint))
	if err != nil {
		return err
	}
	hello, err := carrier.ReadHello(ctx)
	if err != nil {
		return err
	}
	link, err := a.linkFor(hello, peer)
	if link == nil {
		carrier.Decline(ctx)
		return err
	}
	return link.Answer(carrier, hello)
}

// linkFor returns the link that hello resumes or begins, or nil. It fails only at the limit.
func (a *Acceptor) linkFor(hello relay.Hello, peer wire.Peer) (*acceptedLink, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := linkKey{peer.Fingerprint, hello.Link}
	if link := a.links[key]; link != nil || hello.Resume || a.closed {
		return link, nil
	}
	if len(a.links) >= MaxLinks {
		return nil, fault.New(fault.Busy, "this listener has its limit of %d links; add listeners with --shared", MaxLinks)
	}
	ctx, cancel := context.WithCancel(a.ctx)
	config := relay.Config{ID: hello.Link, Budget: a.end.Budget, Local: Addr(a.path.String()), Remote: Addr(peer.Key)}
	link := &acceptedLink{relay.NewListener(config, func(stream *relay.Stream) { a.serve(ctx, stream, peer) }), peer}
	if a.links[key] = link; a.isDraining() {
		link.Drain()
	}
	a.workers.Go(func() {
		unguard := a.end.guard(link.Link, peer)
		for status := link.Status(); link.Err() == nil; {
			<-status.Changed
			relayed := !status.Route.Direct() // otherwise the upgrader, which is less patient, sees to it
			if status = link.Status(); relayed && status.Route == relay.RouteNone && link.Err() == nil {
				a.end.Exchange.Doubt(doubtPatience)
			}
		}
		cancel()
		unguard()
		a.end.Log.Debug("a link has ended", "path", a.path, "key", peer.Key, "reason", link.Err())
		link.Close(link.Err())
		_ = link.Idle(a.ctx) // streams that were complete may still be delivering
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.links, key)
		a.past.count(statusOf(link.Link, peer))
	})
	return link, nil
}

// serve passes on a stream. linked ends with its link.
func (a *Acceptor) serve(linked context.Context, stream *relay.Stream, peer wire.Peer) {
	switch purpose := stream.Header().Purpose; {
	case purpose != wire.PurposeDirect:
		a.handle(a.ctx, stream, peer)
	case a.end.Upgrader == nil:
		stream.Reset(fault.New(fault.NotAllowed, "the listener stays relayed"))
	default:
		a.end.Upgrader.Answer(linked, stream, a.end.Identity.TLS(peer.Fingerprint))
	}
}

func (a *Acceptor) allLinks() []*acceptedLink {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.links))
}

// Drain asks every consumer, present and future, to open no more streams.
func (a *Acceptor) Drain() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.isDraining() {
		close(a.draining)
	}
	for _, link := range a.links {
		link.Drain()
	}
}

// Draining is closed by Drain.
func (a *Acceptor) Draining() <-chan struct{} { return a.draining }

func (a *Acceptor) isDraining() bool {
	select {
	case <-a.draining:
		return true
	default:
		return false
	}
}

// Shutdown drains until no stream is open or ctx ends, and then closes every link.
func (a *Acceptor) Shutdown(ctx context.Context) {
	a.Drain()
	for waited := map[*acceptedLink]bool{}; ctx.Err() == nil; {
		links := slices.DeleteFunc(a.allLinks(), func(link *acceptedLink) bool { return waited[link] })
		if len(links) == 0 {
			break
		}
		for _, link := range links {
			_ = link.Idle(ctx)
			waited[link] = true
		}
	}
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	var retiring sync.WaitGroup
	for _, link := range a.allLinks() {
		retiring.Go(func() { retire(ctx, link.Link, "the listener has stopped") })
	}
	retiring.Wait()
	a.cancel()
	a.workers.Wait()
}

// Status reports on the links.
func (a *Acceptor) Status() Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	status := a.past
	for _, link := range a.links {
		s := statusOf(link.Link, link.peer)
		status.Links = append(status.Links, s)
		status.count(s)
	}
	return status
}
