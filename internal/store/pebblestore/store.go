// Package pebblestore is the embedded storage engine: a folder that one node owns.
package pebblestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// Store implements store.Store.
type Store struct {
	options *pebble.Options
	log     logger
	lock    *pebble.Lock
	disk    *diskWatch
	blocks  *badBlocks
	files   *patientFiles
	logs    *logFiles

	// These change only while no call is admitted.
	db        *pebble.DB
	reclaimer *reclaimer // nil while db is open only for reading

	writable atomic.Bool
	stuck    atomic.Int32 // writes that wait for space, and whose callers have left

	thawMu  sync.Mutex      // guards thawing
	thawing context.Context // nil until db is opened afresh; ends when commits stop waiting for that
	reopens sync.WaitGroup

	// order is held exclusively from checking an Expect until its batch is
	// visible, and shared by all other batches; never while waiting for a sync.
	order sync.RWMutex

	mu        sync.Mutex // guards the next two, and admitting calls
	closed    bool
	reopening bool
	calls     sync.WaitGroup // Pebble panics when it is used during or after Close
}

// enter admits a call, which must end with s.calls.Done.
func (s *Store) enter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return fault.New(fault.Unavailable, "the node is shutting down; try again")
	}
	if s.reopening {
		return errFull()
	}
	s.calls.Add(1)
	return nil
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key []byte) ([]byte, error) {
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.calls.Done()
	value, err := s.lookup(key)
	if err == nil && value == nil {
		return nil, store.ErrNotFound
	}
	return value, err
}

// GetMany implements store.Store. One iterator, moving forward, opens each file
// and block once for all the keys that lie in it.
func (s *Store) GetMany(ctx context.Context, keys [][]byte) (values [][]byte, err error) {
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.calls.Done()
	iter, err := s.db.NewIterWithContext(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("read from the store: %w", err)
	}
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return bytes.Compare(keys[i], keys[j]) })
	values = make([][]byte, len(keys))
	for _, i := range order {
		if iter.SeekPrefixGE(keys[i]) { // the prefix is the whole key
			value, _ := iter.ValueAndErr() // the iterator keeps the error
			values[i] = append([]byte{}, value...)
		}
		if iter.Error() != nil {
			break
		}
	}
	if err := iter.Close(); err != nil {
		return nil, fmt.Errorf("read from the store: %w", s.blocks.note(err))
	}
	return values, nil
}

// lookup returns a copy of key's value, or nil if it has none.
func (s *Store) lookup(key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read from the store: %w", s.blocks.note(err))
	}
	kept := append([]byte{}, value...)
	return kept, s.blocks.note(closer.Close()) // which is where a bad value is reported
}

// Scan implements store.Store.
func (s *Store) Scan(ctx context.Context, start, end []byte, visit func(key, value []byte) bool) (err error) {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.calls.Done()
	if end != nil && bytes.Compare(start, end) >= 0 {
		return nil
	}
	if len(start) == 0 {
		start = nil // Pebble's own checks, which the race detector turns on, panic on an empty bound
	}
	iter, err := s.db.NewIterWithContext(ctx, &pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return fmt.Errorf("scan the store: %w", err)
	}
	defer func() { err = s.blocks.note(errors.Join(err, iter.Close())) }()
	for ok := iter.First(); ok; ok = iter.Next() {
		if err := ctx.Err(); err != nil {
			return err
		}
		value, err := iter.ValueAndErr()
		if err != nil {
			return fmt.Errorf("scan the store: %w", err)
		}
		if !visit(iter.Key(), value) {
			break
		}
	}
	return nil
}

// Room implements store.Store.
func (s *Store) Room(bytes int64) error { return s.disk.room(bytes) }

// Close waits for the calls in progress; later ones fail. On a full disk it leaves
// them to end when there is space: what was acknowledged is on disk already.
func (s *Store) Close() error {
	s.mu.Lock()
	wasClosed := s.closed
	s.closed = true
	s.mu.Unlock()
	if wasClosed {
		return nil
	}
	err := s.unlessStuck(func() error {
		s.reopens.Wait()
		s.calls.Wait()
		if s.reclaimer != nil {
			s.reclaimer.stop()
		}
		s.disk.stop()
		return errors.Join(s.db.Close(), s.lock.Close())
	})
	if errors.Is(err, store.ErrFull) {
		return nil
	}
	return err
}
