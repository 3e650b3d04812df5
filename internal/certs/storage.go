package certs

import (
	"context"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"

	"example.com/halfway/internal/directory"
)

const fileTable directory.Table[file] = "acme/"

type file struct {
	Value    []byte    `json:"value"`
	Modified time.Time `json:"modified"`
}

// storage is a certmagic.Storage in the directory, which a cluster shares.
type storage struct {
	directory *directory.Directory

	mu   sync.Mutex
	held map[string]heldLock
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
