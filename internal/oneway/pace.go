package oneway

import (
	"context"
	"errors"
	"net"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

// survey is the state of the backlogs at one moment.
type survey struct {
	present bool
	// behind are the full backlogs that the sender still waits for.
	behind []*backlog
	// hungry is set if a listener has had all there is, so that waiting holds it up.
	hungry bool
}

func (s *Sender) surveyLocked() (v survey) {
	for _, f := range s.feeds {
		if !f.present() {
			continue
		}
		v.present, v.hungry = true, v.hungry || len(f.backlog.chunks) == 0
		if f.backlog.full() && f.backlog.waited < Patience && (s.multicast || len(v.behind) == 0) {
			v.behind = append(v.behind, f.backlog)
		}
	}
	return v
}

// enqueue paces the sender to its listeners, but for those that would hold up the
// others, or have stopped. The caller has the turn.
func (s *Sender) enqueue(ctx context.Context, c *chunk) error {
	for searched := false; ; {
		s.mu.Lock()
		outdated := s.outdated
		s.mu.Unlock()
		if outdated || isClosed(s.stale) {
			if err := s.relist(ctx); err != nil {
				return err
			}
		}
		s.mu.Lock()
		v, closing := s.surveyLocked(), s.closing
		if !closing && v.present && len(v.behind) == 0 {
			s.pushLocked(c)
			s.mu.Unlock()
			return nil
		}
		s.mu.Unlock()
		var err error
		switch {
		case closing:
			err = net.ErrClosed
		case v.present:
			err = s.waitFor(ctx, v)
		case searched:
			err = s.errNoListener()
		default:
			searched, err = true, s.search(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Sender) pushLocked(c *chunk) {
	s.account.Sent.Add(int64(c.count))
	if !s.multicast {
		s.dropLocked(s.shared.push(c))
		return
	}
	for _, f := range s.feeds {
		if !f.retiring && f.backlog != s.shared {
			s.dropLocked(f.backlog.push(c))
		}
	}
}

// waitFor waits for progress, and charges the time to the backlogs that are behind.
func (s *Sender) waitFor(ctx context.Context, v survey) error {
	began := time.Now()
	timeout := time.NewTimer(Patience)
	defer timeout.Stop()
	select {
	case <-s.moved:
		if !v.hungry {
			return nil
		}
	case <-s.stale:
		return nil
	case <-timeout.C:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range v.behind {
		b.waited += time.Since(began)
	}
	return nil
}

// search waits for a listener as a connection would: news of one may be on its way.
func (s *Sender) search(ctx context.Context) error {
	stream, err := s.remote.Open(ctx, wire.StreamHeader{Purpose: purpose})
	if errors.Is(err, fault.NoListener) {
		return s.errNoListener()
	} else if err != nil {
		return err
	}
	_ = stream.Close()
	return s.relist(ctx)
}

func (s *Sender) errNoListener() error {
	return fault.New(fault.NoListener, "no listener at /%s; start one with: halfway listen %s", s.path, s.path)
}
