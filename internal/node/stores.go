package node

import (
	"context"
	"log/slog"
	"sync"

	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/engine"
)

// furtherStores keeps open the databases that namespaces have been placed in.
type furtherStores struct {
	main store.Store
	log  *slog.Logger

	mu   sync.Mutex
	open map[string]store.Store // by URL
}

// get returns the store at url, or the node's own for "".
func (f *furtherStores) get(ctx context.Context, url string) (store.Store, error) {
	if url == "" {
		return f.main, nil
	}
	f.mu.Lock()
	existing := f.open[url]
	f.mu.Unlock()
	if existing != nil {
		return existing, nil
	}
	// Not under the lock: one database that is away must not hold up the others.
	opened, err := engine.Open(ctx, engine.Config{URL: url, Logger: f.log})
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if existing = f.open[url]; existing != nil {
		return existing, opened.Close()
	}
	if f.open == nil {
		f.open = map[string]store.Store{}
	}
	f.open[url] = opened
	return opened, nil
}

func (f *furtherStores) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.open {
		if err := s.Close(); err != nil {
			f.log.Error("cannot close a further database", "error", err)
		}
	}
}

func (n *Node) checkStore(ctx context.Context, url string) error {
	_, err := n.cluster.stores.get(ctx, url)
	return err
}
