package agent

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// Remote is a consumer's view of one endpoint: its listeners, and links to them.
type Remote struct {
	end     End
	path    names.Path
	pins    []sas.Fingerprint
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup // follow, and each link's keeper
	refresh chan struct{}  // holds one token for follow

	// Guarded by the Consumer's mutex.
	holders int
	used    bool

	mu       sync.Mutex
	changed  beacon // anything below
	relisted beacon // the endpoint
	endpoint wire.Endpoint
	resolved time.Time // when endpoint arrived
	asked    uint64    // resolutions begun
	answered uint64    // the one that endpoint and refusal are from
	refusal  error
	lostAt   map[string]time.Time // when each lost listener was first seen so
	links    map[string]*remoteLink
	trouble  error // the last failure of any link
	turn     int
	past     Status
	closed   bool
}

func newRemote(end End, path names.Path, pins []sas.Fingerprint) *Remote {
	r := &Remote{end: end, path: path, pins: pins, refresh: make(chan struct{}, 1), links: map[string]*remoteLink{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.workers.Go(r.follow)
	return r
}

// follow keeps the list of listeners current.
func (r *Remote) follow() {
	var retry backoff
	for r.ctx.Err() == nil {
		r.mu.Lock()
		r.asked++
		asked := r.asked
		r.mu.Unlock()
		ctx, cancel := context.WithCancel(r.ctx)
		endpoint, stale, err := r.end.Exchange.Resolve(ctx, r.path)
		// Without a channel to watch, the exchange has ended for good.
		if fault.Retryable(err) && stale != nil {
			retry.wait(r.ctx, nil)
		} else {
			retry = backoff{}
			r.update(asked, endpoint, err)
			select {
			case <-stale:
			case <-r.refresh:
			case <-r.ctx.Done():
			}
		}
		cancel()
	}
}

func (r *Remote) update(asked uint64, endpoint wire.Endpoint, refusal error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endpoint, r.resolved, r.answered, r.refusal = endpoint, time.Now(), asked, refusal
	lostAt := map[string]time.Time{}
	for _, listener := range endpoint.Listeners {
		if listener.Lost {
			if lostAt[listener.Instance] = r.lostAt[listener.Instance]; lostAt[listener.Instance].IsZero() {
				lostAt[listener.Instance] = r.resolved
			}
		}
	}
	r.lostAt = lostAt
	r.relisted.light()
	r.keepOneLinkLocked()
}

// keepOneLinkLocked has a link ready before it is needed, and time to go direct.
func (r *Remote) keepOneLinkLocked() {
	defer r.changed.light()
	var first *wire.Listener
	for i := range r.endpoint.Listeners {
		listener := &r.endpoint.Listeners[(r.turn+i)%len(r.endpoint.Listeners)]
		if listener.Lost || listener.Draining || !r.pinned(*listener) {
			continue
		}
		if r.links[listener.Instance] != nil {
			return
		}
		first = listener
	}
	if first != nil {
		r.startLinkLocked(*first)
	}
}

func (r *Remote) pinned(listener wire.Listener) bool {
	return len(r.pins) == 0 || slices.Contains(r.pins, listener.Fingerprint)
}

func (r *Remote) listedLocked(instance string) bool {
	return slices.ContainsFunc(r.endpoint.Listeners, func(l wire.Listener) bool { return l.Instance == instance })
}

// Endpoint returns the listeners as last heard, waiting only for the first answer,
// and a channel that closes at the next. It fails if the key may not send there, or
// if there are listeners and none has a pinned key.
func (r *Remote) Endpoint(ctx context.Context) (wire.Endpoint, <-chan struct{}, error) {
	for {
		r.mu.Lock()
		endpoint, answered, err, relisted := r.endpoint, r.answered > 0, r.objectionLocked(), r.relisted.next()
		r.mu.Unlock()
		if answered {
			return endpoint, relisted, err
		}
		select {
		case <-relisted:
		case <-r.ctx.Done():
			return wire.Endpoint{}, nil, net.ErrClosed
		case <-ctx.Done():
			return wire.Endpoint{}, nil, ctx.Err()
		}
	}
}

func (r *Remote) objectionLocked() error {
	if listeners := r.endpoint.Listeners; r.refusal == nil && len(listeners) > 0 && !slices.ContainsFunc(listeners, r.pinned) {
		return fault.New(fault.Forbidden, "the listener of /%s has the key %s, which is not the pinned one; ask its owner before you change --pin",
			r.path, listeners[0].Fingerprint)
	}
	return r.refusal
}

func (r *Remote) allLinks() []*remoteLink {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.links))
}

// Status reports on the links.
func (r *Remote) Status() Status {
	status, _ := r.Watch()
	return status
}

// Watch is Status, with a channel that closes when a link comes, goes or moves.
func (r *Remote) Watch() (Status, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.past
	for _, instance := range slices.Sorted(maps.Keys(r.links)) {
		s := statusOf(r.links[instance].Link, r.links[instance].peer)
		status.Links = append(status.Links, s)
		status.count(s)
	}
	return status, r.changed.next()
}

func (r *Remote) close(ctx context.Context) {
	r.mu.Lock()
	r.closed = true
	r.changed.light()
	r.mu.Unlock()
	var retiring sync.WaitGroup
	for _, link := range r.allLinks() {
		retiring.Go(func() { retire(ctx, link.Link, "the consumer has stopped") })
	}
	retiring.Wait()
	r.cancel()
	r.workers.Wait()
}

// remoteLink is a link to one listener.
type remoteLink struct {
	*relay.Link
	instance string
	peer     wire.Peer
}

func (r *Remote) startLinkLocked(listener wire.Listener) {
	if r.closed {
		return
	}
	if listener.ExpiresIn > 0 {
		listener.ExpiresIn = max(listener.ExpiresIn-time.Since(r.resolved), 1)
	}
	config := relay.Config{ID: relay.NewLinkID(), Budget: r.end.Budget, Local: Addr(""), Remote: Addr(r.path.String())}
	link := &remoteLink{relay.NewConsumer(config), listener.Instance, listener.Peer}
	r.links[link.instance] = link
	r.workers.Go(func() { r.keep(link) })
}
