package web

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

const (
	// An endpoint keeps usualIdle streams between requests, and more while its
	// namespace has fewer than spareStreams open.
	usualIdle    = 128
	spareStreams = relay.MaxStreams / 8
	// sweepInterval is how long, and up to twice that, a stream or a pool stays unused.
	sweepInterval = 5 * time.Second
)

type poolKey struct{ namespace, path string }

// pool keeps streams to an endpoint between requests, while it has just one listener.
// With several, each request opens its own, which spreads the load and passes over a
// listener whose target is down. A stream is dropped as soon as the listeners change,
// so that one that drains is not kept waiting.
type pool struct {
	buffers *socket.Pool

	mu      sync.Mutex
	idle    []*httplink.Channel // least lately used first
	unused  int                 // so many at the start of idle, since the last sweep
	used    bool
	keeping bool
	era     int // counts the changes of listeners
}

func (h *Handler) pool(namespace string, path names.Path) *pool {
	key := poolKey{namespace, path.Key()}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pools[key] == nil {
		p := &pool{buffers: &h.buffers}
		h.pools[key] = p
		go func() { // it ends with serving
			h.keep(p, namespace, path)
			p.reset(false)
			h.mu.Lock()
			defer h.mu.Unlock()
			delete(h.pools, key)
		}()
	}
	return h.pools[key]
}

// keep follows the listeners until the pool is no longer used.
func (h *Handler) keep(p *pool, namespace string, path names.Path) {
	if h.serving.Err() != nil {
		return
	}
	remote, release, err := h.Consumer(namespace).Hold(path)
	if err != nil {
		return
	}
	defer release()
	for ticker := time.Tick(sweepInterval); ; {
		endpoint, relisted, err := remote.Endpoint(h.serving)
		if err != nil {
			return
		}
		p.reset(countServing(endpoint.Listeners) == 1)
		for current := true; current; {
			select {
			case <-relisted:
				current = false
			case <-ticker:
				if !p.sweep() {
					return
				}
			case <-h.serving.Done():
				return
			}
		}
	}
}

func countServing(listeners []wire.Listener) (count int) {
	for _, listener := range listeners {
		if !listener.Draining && !listener.Lost {
			count++
		}
	}
	return count
}

func (p *pool) reset(keeping bool) {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.unused, p.keeping = nil, 0, keeping
	p.era++
	p.mu.Unlock()
	closeAll(idle)
}

// sweep closes what has not been used since the last sweep, and reports whether anything was.
func (p *pool) sweep() (used bool) {
	p.mu.Lock()
	old := slices.Clone(p.idle[:p.unused])
	p.idle = slices.Delete(p.idle, 0, p.unused)
	used, p.used, p.unused = p.used, false, len(p.idle)
	p.mu.Unlock()
	closeAll(old)
	return used
}

func closeAll(channels []*httplink.Channel) {
	for _, channel := range channels {
		_ = channel.Stream.Close()
	}
}

func (p *pool) take(ctx context.Context, open func(context.Context) (*relay.Stream, error)) (*httplink.Channel, error) {
	channel, era := p.pop()
	for ; channel != nil; channel, era = p.pop() {
		// The link may know before the directory does.
		if status := channel.Stream.Link().Status(); status.Route != relay.RouteNone && !status.Draining {
			return channel, nil
		}
		_ = channel.Stream.Close()
	}
	stream, err := open(ctx)
	if err != nil {
		return nil, err
	}
	return httplink.NewChannel(stream, p.buffers, func(channel *httplink.Channel) { p.put(channel, era) }), nil
}

func (p *pool) pop() (channel *httplink.Channel, era int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		channel = p.idle[last]
		p.idle, p.unused = slices.Delete(p.idle, last, last+1), min(p.unused, last)
	}
	p.used = true
	return channel, p.era
}

func (p *pool) put(channel *httplink.Channel, era int) {
	p.mu.Lock()
	kept := p.keeping && p.era == era && (len(p.idle) < usualIdle || channel.Stream.Link().Budget().Streams() < spareStreams)
	if kept {
		p.idle = append(p.idle, channel)
	}
	p.mu.Unlock()
	if !kept {
		_ = channel.Stream.Close()
	}
}
