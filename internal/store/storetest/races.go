package storetest

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/store"
)

const writers = 6

// together starts work once for each writer, and returns a wait for them all.
func together(work func(writer int) error) (wait func() error) {
	var group errgroup.Group
	for writer := range writers {
		group.Go(func() error { return work(writer) })
	}
	return group.Wait
}

// oneSwapWins races to create a key, then to change it, then to delete it.
func oneSwapWins(t *testing.T, s store.Store) {
	key := []byte("k")
	for range 20 {
		states := [][]byte{nil, []byte("created"), []byte("changed"), nil}
		for i, next := range states[1:] {
			var winners atomic.Int32
			must(t, together(func(int) error {
				var batch store.Batch
				batch.Expect(key, states[i])
				if next == nil {
					batch.Delete(key)
				} else {
					batch.Put(key, next)
				}
				err := s.Commit(t.Context(), &batch)
				if errors.Is(err, store.ErrConflict) {
					return nil
				}
				winners.Add(1)
				return err
			})())
			if winners.Load() != 1 {
				t.Fatalf("%d writers swapped %q for %q", winners.Load(), states[i], next)
			}
		}
	}
}

func fenceStopsFormerOwner(t *testing.T, s store.Store) {
	key := []byte("epoch")
	var epoch []byte // the first fence is on an absent key
	for round := range 15 {
		wrote := make(chan struct{}, 1)
		wait := together(func(writer int) error {
			for i := 0; ; i++ {
				var batch store.Batch
				batch.Fence(key, epoch)
				batch.Put(fmt.Appendf(nil, "k%d", writer), fmt.Appendf(nil, "%d.%d", round, i))
				err := s.Commit(t.Context(), &batch)
				select {
				case wrote <- struct{}{}:
				default:
				}
				if errors.Is(err, store.ErrConflict) {
					return nil
				}
				if err != nil {
					return err
				}
			}
		})
		<-wrote
		next := []byte(strconv.Itoa(round))
		var takeover store.Batch
		takeover.Expect(key, epoch)
		takeover.Put(key, next)
		must(t, s.Commit(t.Context(), &takeover))
		loaded := Dump(t, s, "k", "l")
		must(t, wait())
		if final := Dump(t, s, "k", "l"); !maps.Equal(loaded, final) {
			t.Fatalf("the former owner wrote after the takeover: %q became %q", loaded, final)
		}
		epoch = next
	}
}

func scansSeeWholeCommits(t *testing.T, s store.Store) {
	must(t, together(func(writer int) error {
		for i := range 40 {
			var batch store.Batch
			for _, side := range "az" {
				batch.Put(fmt.Appendf(nil, "%c%d.%d", side, writer, i), nil)
				batch.Delete(fmt.Appendf(nil, "%c%d.%d", side, writer, i-3))
			}
			if err := s.Commit(t.Context(), &batch); err != nil {
				return err
			}
			sides := map[byte]string{}
			err := s.Scan(t.Context(), []byte("a"), nil, func(key, _ []byte) bool {
				sides[key[0]] += string(key[1:]) + " "
				return true
			})
			if err != nil || sides['a'] != sides['z'] {
				return errors.Join(err, fmt.Errorf("a scan saw %q", sides))
			}
		}
		return nil
	})())
}

// crossedWritesAllSucceed writes the same keys in opposite orders, which must not
// deadlock an engine that locks rows.
func crossedWritesAllSucceed(t *testing.T, s store.Store) {
	must(t, together(func(writer int) error {
		for range 30 {
			var batch store.Batch
			for i := range writers {
				batch.Put(fmt.Appendf(nil, "k%d", (i+writer)%writers), []byte(strconv.Itoa(writer)))
			}
			if err := s.Commit(t.Context(), &batch); err != nil {
				return err
			}
		}
		return nil
	})())
	final := Dump(t, s, "k", "l")
	for _, value := range final {
		if value != final["k0"] || len(final) != writers {
			t.Fatalf("commits were interleaved: %q", final)
		}
	}
}
