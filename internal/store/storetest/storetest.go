// Package storetest is the conformance test that every storage engine passes.
package storetest

import (
	"testing"

	"example.com/halfway/internal/store"
)

// Opener opens the same store each time it is called.
type Opener func() (store.Store, error)

// Run tests an engine. create prepares an empty store for each case.
func Run(t *testing.T, create func(t *testing.T) Opener) {
	t.Helper()
	for name, test := range map[string]func(*testing.T, store.Store){
		"AgreesWithAMap":          agreesWithAMap,
		"SizeLimits":              sizeLimits,
		"LongScan":                longScan,
		"CancelledCalls":          cancelledCalls,
		"OneSwapWins":             oneSwapWins,
		"FenceStopsFormerOwner":   fenceStopsFormerOwner,
		"ScansSeeWholeCommits":    scansSeeWholeCommits,
		"CrossedWritesAllSucceed": crossedWritesAllSucceed,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t, create(t))) })
	}
	t.Run("Reopen", func(t *testing.T) { reopen(t, create(t)) })
	t.Run("NewerFormatIsRefused", func(t *testing.T) { newerFormatIsRefused(t, create(t)) })
}

// Dump returns the entries of s from start up to end ("": no end).
func Dump(tb testing.TB, s store.Store, start, end string) map[string]string {
	tb.Helper()
	var limit []byte
	if end != "" {
		limit = []byte(end)
	}
	entries := map[string]string{}
	must(tb, s.Scan(tb.Context(), []byte(start), limit, func(key, value []byte) bool {
		entries[string(key)] = string(value)
		return true
	}))
	return entries
}

func open(t *testing.T, opener Opener) store.Store {
	t.Helper()
	s, err := opener()
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func put(t *testing.T, s store.Store, key, value string) {
	t.Helper()
	var batch store.Batch
	batch.Put([]byte(key), []byte(value))
	must(t, s.Commit(t.Context(), &batch))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
