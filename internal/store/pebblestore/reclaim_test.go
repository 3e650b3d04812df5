package pebblestore

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/storetest"
)

func megabytesOn(t *testing.T, disk *Memory) (size int64) {
	t.Helper()
	synctest.Wait()
	names, err := disk.files.List("store")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		if info, err := disk.files.Stat(disk.files.PathJoin("store", name)); err == nil {
			size += info.Size()
		}
	}
	return size >> 20
}

// each commits a change of each nth of 600 keys.
func each(t *testing.T, s *Store, nth func(n int) bool, change func(batch *store.Batch, key []byte)) {
	t.Helper()
	for n := range 600 {
		if !nth(n) {
			continue
		}
		var batch store.Batch
		change(&batch, fmt.Appendf(nil, "k%03d", n))
		if err := s.Commit(t.Context(), &batch); err != nil {
			t.Fatal(err)
		}
	}
}

func TestSpaceComesBackWithoutFurtherWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := NewMemory()
		s, value := open(t, disk), make([]byte, 100<<10)
		all := func(int) bool { return true }
		each(t, s, all, func(b *store.Batch, key []byte) { b.Put(key, value) })
		time.Sleep(10 * time.Second)
		filled := megabytesOn(t, disk)

		each(t, s, func(n int) bool { return n%10 != 0 }, (*store.Batch).Delete)
		time.Sleep(time.Minute)
		thinned := megabytesOn(t, disk)
		if kept := len(storetest.Dump(t, open(t, disk.Crash(0, 0)), "k", "l")); kept != 60 {
			t.Errorf("%d values survive a power cut", kept)
		}

		each(t, s, all, func(b *store.Batch, key []byte) { b.Put(key, value) })
		each(t, s, all, (*store.Batch).Delete)
		time.Sleep(3 * reclaimInterval)
		if drained := megabytesOn(t, disk); filled < 58 || thinned > 15 || drained > 1 {
			t.Errorf("%d MiB when filled, %d with a tenth left, %d when drained", filled, thinned, drained)
		}
	})
}

func TestABatchThatWouldFillTheDiskIsRefused(t *testing.T) {
	disk := NewMemory()
	disk.SetFreeBytes(lastBytes + 3*store.SmallBatchSize)
	s := open(t, disk)
	for size, fits := range map[int]bool{store.SmallBatchSize: true, 2 * store.SmallBatchSize: false} {
		var batch store.Batch
		batch.Put([]byte("k"), make([]byte, size))
		if err := s.Commit(t.Context(), &batch); (err == nil) != fits || !fits && !errors.Is(err, fault.Quota) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}
