package directory_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

const numbers directory.Table[int] = "number/"

func contents(d *directory.Directory) map[string]int {
	all := map[string]int{}
	for key, n := range numbers.All(d.State(), "") {
		all[key] = *n
	}
	return all
}

func put(t *testing.T, d *directory.Directory, key string, n int) {
	t.Helper()
	if err := d.Update(t.Context(), func(tx *directory.Tx) error {
		numbers.Put(tx, key, n)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func TestUpdatesFromSeveralNodesAreSerializable(t *testing.T) {
	s := directorytest.Store(t)
	var writers sync.WaitGroup
	for range 3 {
		d := directorytest.Open(t, s, true)
		for writer := range 8 {
			writers.Go(func() {
				for range 25 {
					refusal := errors.New("refused")
					err := d.Update(t.Context(), func(tx *directory.Tx) error {
						numbers.Put(tx, "n", 1+*orZero(numbers.Get(&tx.State, "n")))
						if writer == 0 {
							return refusal
						}
						return nil
					})
					if errors.Is(err, refusal) != (writer == 0) {
						t.Error(err)
					}
				}
			})
		}
	}
	writers.Wait()
	if got := contents(directorytest.Open(t, s, false))["n"]; got != 3*7*25 {
		t.Fatalf("counted to %d", got)
	}
}

func orZero(n *int) *int {
	if n == nil {
		return new(0)
	}
	return n
}

// flaky is a store that can be away.
type flaky struct {
	store.Store
	away atomic.Bool
}

func (f *flaky) Scan(ctx context.Context, start, end []byte, visit func(key, value []byte) bool) error {
	if f.away.Load() {
		return fault.Unavailable
	}
	return f.Store.Scan(ctx, start, end, visit)
}

func TestNodeCatchesUpHoweverFarBehind(t *testing.T) {
	for _, commits := range []int{3, 1000} {
		s := directorytest.Store(t)
		cutOff := &flaky{Store: s}
		writer, reader := directorytest.Open(t, s, true), directorytest.Open(t, cutOff, true)
		put(t, writer, "doomed", 1)
		put(t, writer, "untouched", 1)
		reader.Refresh(t.Context(), nil)

		cutOff.away.Store(true)
		if err := reader.Update(t.Context(), func(*directory.Tx) error { return nil }); !fault.Retryable(err) || len(contents(reader)) != 2 {
			t.Fatalf("while the store is away: %v, %v", err, contents(reader))
		}
		told := map[string]bool{}
		numbers.Subscribe(reader, func(key string, _, after *int) { told[key] = after != nil })
		for i := range commits {
			put(t, writer, fmt.Sprint(i%2), i)
		}
		_ = writer.Update(t.Context(), func(tx *directory.Tx) error {
			numbers.Delete(tx, "doomed")
			return nil
		})
		cutOff.away.Store(false)
		reader.Refresh(t.Context(), nil)
		if !maps.Equal(contents(reader), contents(writer)) || !maps.Equal(told, map[string]bool{"0": true, "1": true, "doomed": false}) {
			t.Errorf("after %d commits it has %v and was told of %v", commits, contents(reader), told)
		}
	}
}

func TestStateNeverChanges(t *testing.T) {
	d := directorytest.New(t)
	put(t, d, "n", 1)
	before := d.State()
	put(t, d, "n", 2)
	if got := *numbers.Get(before, "n"); got != 1 {
		t.Fatal(got)
	}
}

// fullStore fails every commit while it is full, but the first reaches the disk all the same.
type fullStore struct {
	store.Store
	full, stuck atomic.Bool
}

func (s *fullStore) Commit(ctx context.Context, batch *store.Batch) error {
	if !s.full.Load() {
		return s.Store.Commit(ctx, batch)
	}
	if !s.stuck.Swap(true) {
		return errors.Join(s.Store.Commit(ctx, batch), store.ErrFull)
	}
	return store.ErrFull
}

func TestNotesOutlastAFullDiskAndRefusedUpdatesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &fullStore{Store: directorytest.Store(t)}
		d := directorytest.Open(t, s, false)
		put(t, d, "old", 1)
		s.full.Store(true)
		set := func(key string) func(*directory.Tx) error {
			return func(tx *directory.Tx) error {
				numbers.Put(tx, key, 2)
				return nil
			}
		}
		if err := d.Update(t.Context(), set("old")); !errors.Is(err, store.ErrFull) {
			t.Error(err)
		}
		if err := errors.Join(d.Note(t.Context(), set("noted")), d.Update(t.Context(), func(*directory.Tx) error { return nil })); err != nil {
			t.Error(err)
		}
		meanwhile := contents(d)
		s.full.Store(false)
		time.Sleep(time.Second)
		for _, got := range []map[string]int{meanwhile, contents(directorytest.Open(t, s, false))} {
			if !maps.Equal(got, map[string]int{"old": 1, "noted": 2}) {
				t.Error(got)
			}
		}
	})
}
