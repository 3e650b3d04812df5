package agent

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wait"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

const (
	// OpenTimeout is how long a new stream waits for a node or a link to come back.
	OpenTimeout = 30 * time.Second
	// lostGrace is how long it waits for a listener that has lost its node.
	lostGrace = 3 * time.Second
	// maxSpread bounds the listeners among which one consumer spreads its streams.
	maxSpread = 16
)

// Open starts a stream to the least busy listener. Where there is another to try,
// it waits until the stream has reached its target, and tries on if it has not.
func (r *Remote) Open(ctx context.Context, header wire.StreamHeader) (*relay.Stream, error) {
	return r.open(ctx, header, func(string) bool { return true })
}

// OpenAt is Open for one listener alone.
func (r *Remote) OpenAt(ctx context.Context, instance string, header wire.StreamHeader) (*relay.Stream, error) {
	return r.open(ctx, header, func(other string) bool { return other == instance })
}

func (r *Remote) open(ctx context.Context, header wire.StreamHeader, wanted func(instance string) bool) (*relay.Stream, error) {
	deadline := time.Now().Add(OpenTimeout)
	var tried []string
	var failure error
	eligible := func(instance string) bool { return wanted(instance) && !slices.Contains(tried, instance) }
	r.mu.Lock()
	askedBefore := r.asked
	r.mu.Unlock()
	for {
		r.mu.Lock()
		choice := r.chooseLocked(eligible)
		fresh, objection, trouble, closed, changed := r.answered > askedBefore, r.objectionLocked(), r.trouble, r.closed, r.changed.next()
		r.mu.Unlock()

		wake := deadline
		switch {
		case closed:
			return nil, net.ErrClosed
		case choice.link != nil:
			stream, err := openOn(ctx, deadline, choice, header)
			if err == nil || ctx.Err() != nil || !time.Now().Before(deadline) {
				return stream, err
			}
			if tried = append(tried, choice.link.instance); !errors.Is(err, relay.ErrDraining) {
				failure = err
			}
			continue
		case choice.pending:
		case time.Now().Before(choice.returnsBy):
			wake = choice.returnsBy
		case failure != nil:
			return nil, failure
		case fresh:
			return nil, cmp.Or(objection, fault.New(fault.NoListener, "no listener at /%s; start one with: halfway expose %s TARGET", r.path, r.path))
		default:
			// A listener may have come so lately that the news is still on its way.
			wait.Nudge(r.refresh)
		}
		if !time.Now().Before(deadline) {
			return nil, fault.New(fault.Unavailable, "cannot reach /%s within %s: %w", r.path, OpenTimeout, cmp.Or(trouble, errors.New("the node is out of reach")))
		}
		select {
		case <-changed:
		case <-time.After(time.Until(wake)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func openOn(ctx context.Context, deadline time.Time, choice choice, header wire.StreamHeader) (*relay.Stream, error) {
	header.Confirm = header.Confirm || choice.others
	stream, err := choice.link.Open(ctx, header)
	if err != nil || !header.Confirm {
		return stream, err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if choice.others {
		// Do not wait for this link to resume while another listener could serve.
		go func() {
			for status := choice.link.Status(); status.Route != relay.RouteNone; status = choice.link.Status() {
				select {
				case <-status.Changed:
				case <-ctx.Done():
					return
				}
			}
			cancel()
		}()
	}
	if err := stream.Confirmed(ctx); err != nil {
		stream.Reset(nil)
		if errors.Is(err, context.Canceled) {
			err = fault.New(fault.Unavailable, "the link to the listener is down: %w", err)
		}
		return nil, err
	}
	return stream, nil
}

type choice struct {
	link      *remoteLink
	others    bool      // there is another listener to try
	pending   bool      // a link is being made or resumed
	returnsBy time.Time // until then a lost listener is worth waiting for
}

// chooseLocked picks a link, and starts those that are missing for later streams.
func (r *Remote) chooseLocked(eligible func(instance string) bool) (c choice) {
	var fallback *remoteLink
	fewest, candidates, linked := 0, 0, 0
	var unlinked []wire.Listener
	r.turn++
	for i := range r.endpoint.Listeners {
		listener := r.endpoint.Listeners[(r.turn+i)%len(r.endpoint.Listeners)]
		link := r.links[listener.Instance]
		var status relay.Status
		if link != nil {
			status = link.Status()
		}
		if listener.Draining || status.Draining || !r.pinned(listener) || !eligible(listener.Instance) {
			continue
		}
		candidates++
		switch up := status.Route != relay.RouteNone; {
		case listener.Lost && up:
			fallback = link
		case listener.Lost:
			if by := r.lostAt[listener.Instance].Add(lostGrace); by.After(c.returnsBy) {
				c.returnsBy = by
			}
		case link == nil:
			unlinked, c.pending = append(unlinked, listener), true
		default:
			if linked, c.pending = linked+1, true; up && (c.link == nil || status.Streams < fewest) {
				c.link, fewest = link, status.Streams
			}
		}
	}
	for _, listener := range unlinked[:min(len(unlinked), max(maxSpread-linked, 0))] {
		r.startLinkLocked(listener)
	}
	// A direct link goes on while its listener is cut off from the node.
	for instance, link := range r.links {
		if candidates == 0 && !r.listedLocked(instance) && eligible(instance) {
			if status := link.Status(); status.Route.Direct() && !status.Draining {
				fallback = link
			}
		}
	}
	if c.link == nil && !c.pending {
		c.link = fallback
	}
	c.others = candidates > 1
	return c
}
