package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

func sizeLimits(t *testing.T, s store.Store) {
	data := make([]byte, store.MaxValueSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:4<<20])
	key, value := data[:store.MaxKeySize], data[:101<<20]
	commit := func(key, value []byte) error {
		var batch store.Batch
		batch.Put(key, value)
		return s.Commit(t.Context(), &batch)
	}
	must(t, commit(key, value))
	got, err := s.Get(t.Context(), key)
	must(t, err)
	if !bytes.Equal(got, value) {
		t.Error("a large value came back changed")
	}
	must(t, commit([]byte{0}, nil))
	visits := 0
	must(t, s.Scan(t.Context(), nil, nil, func(_, _ []byte) bool { visits++; return false }))
	if _, err := s.Get(t.Context(), []byte{0}); err != nil || visits != 1 {
		t.Errorf("after a scan that stopped short of a large value, in %d visits: %v", visits, err)
	}
	for _, err := range []error{commit(data[:store.MaxKeySize+1], nil), commit(key, data)} {
		if !errors.Is(err, fault.TooLarge) {
			t.Errorf("past a limit: %v", err)
		}
	}
}

// longScan crosses any engine's page size, stops early, and uses the store from
// inside the visit.
func longScan(t *testing.T, s store.Store) {
	const count = 12_000
	keyOf := func(i int) []byte { return fmt.Appendf(nil, "k%06d", i) }
	var batch store.Batch
	for i := range count {
		batch.Put(keyOf(i), keyOf(i))
	}
	must(t, s.Commit(t.Context(), &batch))

	for _, stopAfter := range []int{1, 5000, count} {
		seen := 0
		must(t, s.Scan(t.Context(), []byte("k"), nil, func(key, value []byte) bool {
			if !bytes.Equal(key, keyOf(seen)) || !bytes.Equal(value, key) {
				t.Fatalf("entry %d is %q = %q", seen, key, value)
			}
			if seen == 0 && stopAfter == count {
				put(t, s, string(keyOf(count-1)), "written after the scan began")
			}
			seen++
			return seen < stopAfter
		}))
		if seen != stopAfter {
			t.Errorf("visited %d entries, want %d", seen, stopAfter)
		}
	}
}

func cancelledCalls(t *testing.T, s store.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var batch store.Batch
	batch.Put([]byte("k"), nil)
	_, getErr := s.Get(ctx, []byte("k"))
	for _, err := range []error{getErr, s.Commit(ctx, &batch), s.Scan(ctx, nil, nil, func(_, _ []byte) bool { return true })} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled call: %v", err)
		}
	}
}

func reopen(t *testing.T, opener Opener) {
	s := open(t, opener)
	must(t, s.Room(0))
	put(t, s, "k", "kept")
	must(t, s.Close())
	if _, err := s.Get(t.Context(), []byte("k")); !fault.Retryable(err) {
		t.Errorf("Get after Close: %v", err)
	}
	got := Dump(t, open(t, opener), "", "")
	if len(got) != 2 || got["k"] != "kept" || got[store.FormatKey] != strconv.Itoa(store.FormatVersion) {
		t.Errorf("reopened store holds %q", got)
	}
}

func newerFormatIsRefused(t *testing.T, opener Opener) {
	s := open(t, opener)
	put(t, s, store.FormatKey, strconv.Itoa(store.FormatVersion+1))
	must(t, s.Close())
	for range 2 { // a refusal leaves nothing locked or changed
		if _, err := opener(); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "newer Halfway") {
			t.Fatalf("open: %v", err)
		}
	}
}
