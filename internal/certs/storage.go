package certs

import (
	"context"
	"crypto/rand"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
)

const (
	fileTable directory.Table[file]  = "acme/"
	lockTable directory.Table[lease] = "acme-lock/"

	// A lock is renewed at each beat. One that misses staleBeats has lost its node.
	beat       = 2 * time.Second
	staleBeats = 10
	lockPoll   = 100 * time.Millisecond
)

type file struct {
	Value    []byte    `json:"value"`
	Modified time.Time `json:"modified"`
}

// lease has no time in it, so the nodes' clocks need not agree.
type lease struct {
	Holder string `json:"holder"`
	Beats  int    `json:"beats"`
}

// storage is a certmagic.Storage in the directory, which a cluster shares.
type storage struct {
	directory *directory.Directory

	mu   sync.Mutex
	held map[string]heldLock
}

type heldLock struct {
	holder string
	stop   context.CancelFunc
}

func newStorage(d *directory.Directory) *storage {
	return &storage{directory: d, held: map[string]heldLock{}}
}

// newest has what other nodes have stored up to now.
func (s *storage) newest(ctx context.Context) *directory.State {
	s.directory.Refresh(ctx, nil)
	return s.directory.State()
}

func (s *storage) Store(ctx context.Context, key string, value []byte) error {
	stored := file{slices.Clone(value), time.Now().UTC()}
	return s.directory.Update(ctx, func(tx *directory.Tx) error {
		fileTable.Put(tx, key, stored)
		return nil
	})
}

func (s *storage) Load(ctx context.Context, key string) ([]byte, error) {
	if stored := fileTable.Get(s.newest(ctx), key); stored != nil {
		return slices.Clone(stored.Value), nil
	}
	return nil, fs.ErrNotExist
}

func (s *storage) Delete(ctx context.Context, key string) error {
	return s.directory.Update(ctx, func(tx *directory.Tx) error {
		fileTable.Delete(tx, key)
		fileTable.DeleteAll(tx, key+"/")
		return nil
	})
}

func (s *storage) Exists(ctx context.Context, key string) bool {
	_, err := s.Stat(ctx, key)
	return err == nil
}

func (s *storage) Stat(ctx context.Context, key string) (certmagic.KeyInfo, error) {
	state := s.newest(ctx)
	if stored := fileTable.Get(state, key); stored != nil {
		return certmagic.KeyInfo{Key: key, Modified: stored.Modified, Size: int64(len(stored.Value)), IsTerminal: true}, nil
	}
	for range fileTable.All(state, key+"/") {
		return certmagic.KeyInfo{Key: key}, nil
	}
	return certmagic.KeyInfo{}, fs.ErrNotExist
}

// List returns folders as well as files, as a file system would.
func (s *storage) List(ctx context.Context, folder string, recursive bool) ([]string, error) {
	var keys []string
	prefix := strings.TrimPrefix(folder+"/", "/")
	for key := range fileTable.All(s.newest(ctx), prefix) {
		segments := strings.Split(key[len(prefix):], "/")
		for depth := 1; depth <= len(segments) && (recursive || depth == 1); depth++ {
			keys = append(keys, prefix+strings.Join(segments[:depth], "/"))
		}
	}
	if len(keys) == 0 {
		return nil, fs.ErrNotExist
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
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
		select {
		case <-time.After(pause):
		case <-ctx.Done():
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
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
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
