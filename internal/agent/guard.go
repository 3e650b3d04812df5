package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// guard ties a link to the session that introduced it.
type guard struct {
	link    *relay.Link
	grace   time.Duration
	offline *time.Timer // runs while the node is out of reach
}

// Guard implements Exchange.
func (s *Session) Guard(link *relay.Link, credential string, offlineGrace time.Duration) (stop func()) {
	g := &guard{link: link, grace: offlineGrace}
	g.offline = time.AfterFunc(offlineGrace, func() {
		link.Abort(fault.New(fault.Unavailable, "the node has been out of reach for %s, so the keys cannot be checked; see --offline-grace", offlineGrace))
	})
	s.mu.Lock()
	c, first := s.channel, s.guards[credential] == nil
	if first {
		s.guards[credential] = map[*guard]struct{}{}
	}
	if s.guards[credential][g] = struct{}{}; c != nil {
		g.offline.Stop()
	}
	s.mu.Unlock()
	if s.ctx.Err() != nil {
		link.Abort(context.Cause(s.ctx))
	} else if c != nil && credential != "" {
		// Even if it is not the first: the node says only once that a key has ended.
		c.send(wire.Message{Type: wire.TypeWatch, Credential: credential})
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		g.offline.Stop()
		if delete(s.guards[credential], g); len(s.guards[credential]) == 0 {
			delete(s.guards, credential)
		}
	}
}

func (s *Session) allGuardsLocked() (all []*guard) {
	for _, guards := range s.guards {
		all = slices.AppendSeq(all, maps.Keys(guards))
	}
	return all
}

func (s *Session) suspendGuardsLocked() {
	for _, g := range s.allGuardsLocked() {
		g.offline.Reset(g.grace)
	}
}

// resumeGuardsLocked returns the credentials to check with the node again.
func (s *Session) resumeGuardsLocked() []string {
	for _, g := range s.allGuardsLocked() {
		g.offline.Stop()
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.guards)), func(credential string) bool { return credential == "" })
}

func (s *Session) revoked(credential string, cause error) {
	s.mu.Lock()
	guards := slices.Collect(maps.Keys(s.guards[credential]))
	s.mu.Unlock()
	for _, g := range guards {
		g.link.Abort(cmp.Or(cause, error(fault.Unauthorized)))
	}
}

func (s *Session) abortLinks(cause error) {
	s.mu.Lock()
	guards := s.allGuardsLocked()
	s.mu.Unlock()
	for _, g := range guards {
		g.link.Abort(cause)
	}
}

// movingLink was carried by a node when that node said it was shutting down.
type movingLink struct {
	link  *relay.Link
	moved <-chan struct{}
}

func (s *Session) relayedLinks() (links []movingLink) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.allGuardsLocked() {
		links = append(links, movingLink{g.link, g.link.Status().Changed})
	}
	return links
}

// leave lets such a node go: a link drops its carrier if it has no streams, or if
// there is another node to resume through.
func leave(links []movingLink, elsewhere bool) {
	for _, l := range links {
		select {
		case <-l.moved:
		default:
			if elsewhere || l.link.Status().Streams == 0 {
				l.link.Detach()
			}
		}
	}
}
