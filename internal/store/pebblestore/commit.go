package pebblestore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"example.com/halfway/internal/store"
)

// Commit implements store.Store. Concurrent commits share a sync.
func (s *Store) Commit(ctx context.Context, batch *store.Batch) error {
	if err := batch.Validate(); err != nil {
		return err
	}
	if !s.writable.Load() {
		s.thaw()
	}
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.calls.Done()
	if !s.writable.Load() || s.stuck.Load() > 0 {
		return errFull()
	}

	size, putBytes := measure(batch)
	if err := s.disk.spend(int64(putBytes)); err != nil {
		return err
	}
	writes := s.db.NewBatchWithSize(size, pebble.WithMaxRetainedSizeBytes(retainedBatchBytes))
	for _, op := range batch.Ops {
		if err := stage(writes, op); err != nil {
			return errors.Join(fmt.Errorf("write to the store: %w", err), writes.Close())
		}
	}
	conditions := slices.Clone(batch.Conditions) // the write may outlast this call
	for i, c := range conditions {
		conditions[i].Key, conditions[i].Value = bytes.Clone(c.Key), bytes.Clone(c.Value)
	}
	s.calls.Add(1)
	err := s.unlessStuck(func() error {
		defer s.calls.Done()
		return s.write(writes, conditions)
	})
	s.reclaimer.note(batch, size)
	return err
}

// write applies, syncs and closes writes.
func (s *Store) write(writes *pebble.Batch, conditions []store.Condition) error {
	err := s.apply(writes, conditions)
	if err == nil {
		if err := writes.SyncWait(); err != nil {
			// Pebble's log stays failed, and readers can see what may not be on disk.
			s.log.Fatalf("sync: %v", err)
		}
	}
	return cmp.Or(writes.Close(), err)
}

// retainedBatchBytes is the largest buffer that Pebble keeps for the next batch.
const retainedBatchBytes = 4 << 20

// measure returns enough room for batch in Pebble's form, and the bytes of the
// values that it puts.
func measure(batch *store.Batch) (size, putBytes int) {
	const framing = 16
	size = framing
	for _, op := range batch.Ops {
		size += framing + len(op.Key) + len(op.Value)
		if op.Kind == store.OpPut {
			putBytes += len(op.Value)
		}
	}
	return size, putBytes
}

func stage(writes *pebble.Batch, op store.Op) error {
	switch op.Kind {
	case store.OpPut:
		return writes.Set(op.Key, op.Value, nil)
	case store.OpDelete:
		return writes.Delete(op.Key, nil)
	case store.OpDeleteRange:
		if end := store.Bound(op.Value); bytes.Compare(op.Key, end) < 0 {
			return writes.DeleteRange(op.Key, end, nil)
		}
	}
	return nil
}

// apply makes writes visible if the conditions hold, and starts their sync.
func (s *Store) apply(writes *pebble.Batch, conditions []store.Condition) error {
	if slices.ContainsFunc(conditions, func(c store.Condition) bool { return !c.Shared }) {
		s.order.Lock()
		defer s.order.Unlock()
	} else {
		s.order.RLock()
		defer s.order.RUnlock()
	}
	for _, condition := range conditions {
		value, err := s.lookup(condition.Key)
		if err != nil {
			return err
		}
		if (value == nil) != (condition.Value == nil) || !bytes.Equal(value, condition.Value) {
			return store.ErrConflict
		}
	}
	if err := s.db.ApplyNoSyncWait(writes, pebble.Sync); err != nil {
		return fmt.Errorf("write to the store: %w", err)
	}
	return nil
}
