package sidecar

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// announcePatience is how long entries that are ready wait for the rest to be tried.
const announcePatience = 10 * time.Second

// pending is a configuration whose credentials the node has yet to accept.
type pending struct {
	config  Config
	channel *channel
}

func (s *Sidecar) reload() {
	s.abandon()
	s.watcher = watcher{read: Files{}}
	config, err := s.options.Load(s.watcher.read)
	if err != nil {
		s.reject(err)
		return
	}
	was, now := s.channel.credentials, config.Credentials
	if was.Secret == now.Secret && was.CA == now.CA && was.Namespace == now.Namespace {
		s.apply(config, s.channel)
		return
	}
	next, err := s.connect(now)
	if err != nil {
		s.reject(err)
		return
	}
	s.pending = &pending{config, next}
}

// settle applies or rejects a pending configuration, if the node has spoken.
func (s *Sidecar) settle() {
	if s.pending == nil {
		return
	}
	next := s.pending.channel
	switch _, err := next.Node(); {
	case err == nil:
		s.adopt()
	case next.Context().Err() != nil:
		s.abandon()
		s.reject(fmt.Errorf("the new %s do not work: %w", next.credentials, err))
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.configError = fmt.Sprintf("the new %s have yet to reach a node: %v", next.credentials, err)
	}
}

func (s *Sidecar) adopt() {
	if s.apply(s.pending.config, s.pending.channel) {
		s.pending = nil
	}
	s.abandon()
}

func (s *Sidecar) abandon() {
	if s.pending != nil {
		s.pending.channel.Close()
		s.pending = nil
	}
}

func (s *Sidecar) apply(config Config, on *channel) (applied bool) {
	if err := s.moveAdmin(config.Admin); err != nil {
		s.reject(err)
		return false
	}
	s.conclude(Event{Name: Reloaded, Changes: s.reconcile(config.Entries, on)})
	return true
}

func (s *Sidecar) reject(err error) { s.conclude(Event{Name: ReloadFailed, Error: err.Error()}) }

func (s *Sidecar) conclude(event Event) {
	s.mu.Lock()
	s.configError = event.Error
	s.reloads[event.Name]++
	s.mu.Unlock()
	s.options.Notify(event)
}

// reconcile makes the entries those of specs, on a channel that may be a new one.
func (s *Sidecar) reconcile(specs []Spec, on *channel) *Changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes, wanted, running := &Changes{}, map[ID]Spec{}, map[ID]*entry{}
	for _, spec := range specs {
		wanted[spec.ID] = spec
	}
	// An entry that left only for new credentials drains without a deadline, but not
	// once the file has stopped asking for it.
	asked := func(e *entry) bool {
		spec, found := wanted[e.spec.ID]
		return found && spec.Version == e.spec.Version
	}
	for e := range s.leaving {
		if !asked(e) {
			e.drain()
		}
	}
	for _, e := range s.entries {
		switch {
		case !asked(e):
			changes.Stopped++
			s.leaving[e] = struct{}{}
			e.drain()
		case on != s.channel:
			running[e.spec.ID], s.leaving[e] = e, struct{}{}
			e.keep(wanted[e.spec.ID])
			e.retire()
		default:
			running[e.spec.ID] = e
		}
	}
	moved := on != s.channel
	if moved {
		s.release(s.channel)
	}

	var fresh []*entry
	s.channel, s.entries = on, make([]*entry, len(specs))
	for i, spec := range specs {
		old := running[spec.ID]
		if old != nil && !moved {
			changes.Unchanged++
			old.keep(spec)
			s.entries[i] = old
			continue
		}
		if old != nil {
			spec.Start = old.spec.Start // which knows any free port that it took
		}
		changes.Started++
		s.entries[i] = newEntry(spec, on.Session, s.options.Notify)
		fresh = append(fresh, s.entries[i])
	}
	s.launchLocked(fresh)
	return changes
}

// launchLocked announces the entries together, so that whoever sees the first one
// ready can use any of them.
func (s *Sidecar) launchLocked(entries []*entry) {
	on := s.channel
	announce, open := context.WithCancel(context.Background())
	var untried sync.WaitGroup
	for _, e := range entries {
		if len(s.leaving) > 0 {
			e.quietUntil = time.Now().Add(handover)
		}
		untried.Add(1)
		on.users.Add(1)
		s.workers.Go(func() {
			defer on.users.Done()
			e.run(sync.OnceFunc(untried.Done), announce.Done())
			s.forget(e)
		})
	}
	s.workers.Go(func() {
		defer time.AfterFunc(announcePatience, open).Stop()
		untried.Wait()
		open()
	})
}

func (s *Sidecar) forget(e *entry) {
	s.mu.Lock()
	_, left := s.leaving[e]
	delete(s.leaving, e)
	s.mu.Unlock()
	if left {
		s.options.Notify(Event{Name: Stopped, ID: e.spec.ID})
	}
}
