// Package directorytest gives tests a directory on a store in memory.
package directorytest

import (
	"log/slog"
	"testing"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pebblestore"
)

// Store returns an empty store that is closed with the test.
func Store(t testing.TB) store.Store {
	t.Helper()
	s, err := pebblestore.NewMemory().Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Open returns one node's directory on s.
func Open(t testing.TB, s store.Store, shared bool) *directory.Directory {
	t.Helper()
	d, err := directory.Open(t.Context(), s, shared, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

// New returns an empty directory of a single node.
func New(t testing.TB) *directory.Directory { return Open(t, Store(t), false) }
