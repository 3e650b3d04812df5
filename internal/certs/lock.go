package certs

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wait"
)

const (
	lockTable directory.Table[lease] = "acme-lock/"

	// A lock is renewed at each beat. One that misses staleBeats has lost its node.
	beat       = 2 * time.Second
	staleBeats = 10
	lockPoll   = 100 * time.Millisecond
)

// lease has no time in it, so the nodes' clocks need not agree.
type lease struct {
	Holder string `json:"holder"`
	Beats  int    `json:"beats"`
}

type heldLock struct {
	holder string
	stop   context.CancelFunc
}

func (s *storage) Lock(ctx context.Context, name string) error {
	holder := rand.Text()
	var seen lease
	for since, pause := time.Now(), lockPoll; ; pause = min(2*pause, beat) {
		var found lease
		err := s.directory.Update(ctx, func(tx *directory.Tx) error {
			if other := lockTable.Get(&tx.State, name); other != nil && other.Holder != holder && (*other != seen || time.Since(since) < staleBeats*beat) {
				found = *other
				return fault.Conflict
			}
			lockTable.Put(tx, name, lease{Holder: holder})
			return nil
		})
		if err == nil {
			break
		} else if fault.CodeOf(err) != fault.Conflict {
			return err
		}
		if found != seen {
			seen, since = found, time.Now()
		}
		// certmagic holds a name's lock through all its retries, for up to 30 days.
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[name] = heldLock{holder, stop}
	go s.renew(renewing, name, holder)
	return nil
}

func (s *storage) renew(ctx context.Context, name, holder string) {
	for range wait.Every(ctx, beat) {
		_ = s.directory.Update(ctx, func(tx *directory.Tx) error { // a few beats may be missed
			if held := lockTable.Get(&tx.State, name); held != nil && held.Holder == holder {
				lockTable.Put(tx, name, lease{holder, held.Beats + 1})
			}
			return nil
		})
	}
}

func (s *storage) Unlock(ctx context.Context, name string) error {
	s.mu.Lock()
	own, ok := s.held[name]
	delete(s.held, name)
	s.mu.Unlock()
	if !ok {
		return nil
	}
	own.stop()
	return s.directory.Update(context.WithoutCancel(ctx), func(tx *directory.Tx) error {
		if held := lockTable.Get(&tx.State, name); held != nil && held.Holder == own.holder {
			lockTable.Delete(tx, name)
		}
		return nil
	})
}

// unlockAll lets a restarted node take up the work at once.
func (s *storage) unlockAll(ctx context.Context) {
	s.mu.Lock()
	names := slices.Collect(maps.Keys(s.held))
	s.mu.Unlock()
	for _, name := range names {
		_ = s.Unlock(ctx, name) // otherwise it goes stale
	}
}
