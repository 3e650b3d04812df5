// Package engine opens the store that --data and --store describe.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pebblestore"
	"example.com/halfway/internal/store/pgstore"
)

// Config says where a store is.
type Config struct {
	// DataDir is the node's folder. The embedded store is in its subfolder "store".
	DataDir string
	// URL, if set, names a PostgreSQL database to use instead. It may hold a
	// password, so it is never logged.
	URL    string
	Logger *slog.Logger
}

// Open opens the store, and creates it if need be. If fault.Retryable holds for
// the error, the database is away and may come back.
func Open(ctx context.Context, config Config) (store.Store, error) {
	s, err := OpenToRestore(ctx, config)
	if err != nil {
		return nil, err
	}
	switch _, err = s.Get(ctx, []byte(store.RestoringKey)); {
	case errors.Is(err, store.ErrNotFound):
		return s, nil
	case err == nil:
		err = fault.New(fault.Conflict, "a restore into this store has not finished; wait for it, or if it was interrupted run `halfway restore` again")
	}
	return nil, errors.Join(err, s.Close())
}

// OpenToRestore is Open, but also takes a store that a restore has left half filled.
func OpenToRestore(ctx context.Context, config Config) (store.Store, error) {
	url := strings.TrimSpace(config.URL)
	switch scheme, rest, isURL := strings.Cut(url, "://"); {
	case url == "":
		return opened(pebblestore.Open(ctx, filepath.Join(config.DataDir, "store"), pebblestore.Options{Logger: config.Logger}))
	case isURL && (strings.EqualFold(scheme, "postgres") || strings.EqualFold(scheme, "postgresql")):
		return opened(pgstore.Open(ctx, "postgres://"+rest, pgstore.Options{Logger: config.Logger}))
	default:
		return nil, fault.New(fault.Invalid, "--store must start with postgres://; leave it out for the embedded store, whose folder is --data")
	}
}

// opened keeps a nil pointer from becoming a non-nil interface.
func opened(s store.Store, err error) (store.Store, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}
