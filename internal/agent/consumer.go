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
	"example.com/halfway/internal/wait"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

const (
	// MaxRemotes bounds the names that one consumer has in use.
	MaxRemotes = 20_000
	// remoteIdle is how long, and up to twice that, an unused name keeps its links.
	remoteIdle = time.Minute
)

// Consumer is the consumer's end of links to any number of endpoints.
type Consumer struct {
	end    End
	pins   []sas.Fingerprint
	ctx    context.Context
	cancel context.CancelFunc
	tidier sync.WaitGroup

	mu      sync.Mutex
	remotes map[string]*Remote // nil once closed
	retired int64              // the traffic of those that were tidied away
}

// NewConsumer returns a consumer. With pins, it meets only listeners that have one.
func NewConsumer(end End, pins []sas.Fingerprint) *Consumer {
	c := &Consumer{end: end, pins: pins, remotes: map[string]*Remote{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.tidier.Go(c.tidy)
	return c
}

// Hold returns the endpoint at path, which keeps its links until release is called
// and its streams have ended.
func (c *Consumer) Hold(path names.Path) (_ *Remote, release func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.remotes[path.Key()]
	switch {
	case c.remotes == nil:
		return nil, nil, net.ErrClosed
	case r == nil && len(c.remotes) >= MaxRemotes:
		return nil, nil, fault.New(fault.Busy, "%d names are in use already; try again in a minute", MaxRemotes)
	case r == nil:
		r = newRemote(c.end, path, c.pins)
		c.remotes[path.Key()] = r
	}
	r.holders++
	r.used = true
	return r, sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		r.holders--
	}), nil
}

// Open is Remote.Open on the endpoint at path.
func (c *Consumer) Open(ctx context.Context, path names.Path, header wire.StreamHeader) (*relay.Stream, error) {
	r, release, err := c.Hold(path)
	if err != nil {
		return nil, err
	}
	defer release()
	return r.Open(ctx, header)
}

func (c *Consumer) tidy() {
	for range wait.Every(c.ctx, remoteIdle) {
		var idle []*Remote
		c.mu.Lock()
		for key, r := range c.remotes {
			status := r.Status()
			busy := r.holders > 0 || slices.ContainsFunc(status.Links, func(l LinkStatus) bool { return l.Streams > 0 })
			if !busy && !r.used {
				idle, c.retired = append(idle, r), c.retired+status.Sent+status.Received
				delete(c.remotes, key)
			}
			r.used = busy
		}
		c.mu.Unlock()
		closeAll(c.ctx, idle)
	}
}

func closeAll(ctx context.Context, remotes []*Remote) {
	var closing sync.WaitGroup
	for _, r := range remotes {
		closing.Go(func() { r.close(ctx) })
	}
	closing.Wait()
}

func (c *Consumer) allRemotes() []*Remote {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.remotes))
}

// Idle waits until no stream is open, or ctx ends.
func (c *Consumer) Idle(ctx context.Context) {
	for _, r := range c.allRemotes() {
		for _, link := range r.allLinks() {
			_ = link.Idle(ctx)
		}
	}
}

// Close delivers what has been written, for as long as ctx allows but no more than
// a few seconds, and resets the streams that are still open.
func (c *Consumer) Close(ctx context.Context) {
	c.mu.Lock()
	remotes := slices.Collect(maps.Values(c.remotes))
	c.remotes = nil
	c.mu.Unlock()
	closeAll(ctx, remotes)
	c.cancel()
	c.tidier.Wait()
}
