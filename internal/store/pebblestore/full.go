package pebblestore

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

const (
	// fullPatience is how long a caller waits for a write that waits for space.
	fullPatience = time.Second
	// recoverySlack is for the manifest and the other small files that opening writes.
	recoverySlack = 4 << 20
)

func errFull() error {
	return fault.New(fault.Unavailable, "%w, so the node can store nothing; free space on that disk", store.ErrFull)
}

// unlessStuck returns the error of work, or store.ErrFull if work is waiting for
// space. It then goes on by itself, and no commit starts until it has ended, so
// none overtakes it.
func (s *Store) unlessStuck(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	patience := time.NewTicker(fullPatience)
	defer patience.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-patience.C:
		}
		if s.files.refusedWithin(starvedFor) {
			s.stuck.Add(1)
			go func() {
				<-done
				s.stuck.Add(-1)
			}()
			return errFull()
		}
	}
}

// canRecover reports whether there is room to open the store for writing, which
// copies what is in the logs to tables.
func (s *Store) canRecover() bool {
	files, needed := s.disk.files, int64(recoverySlack)
	names, _ := files.List(s.disk.dir) // Pebble reports what cannot be read
	for _, name := range names {
		if info, err := files.Stat(files.PathJoin(s.disk.dir, name)); err == nil && strings.HasSuffix(name, ".log") {
			needed += info.Size()
		}
	}
	// Some file systems report none free while they keep blocks for root.
	free := s.disk.free.Load()
	return free >= needed || free == 0 && takes(files, files.PathJoin(s.disk.dir, "PROBE"), needed)
}

// takes reports whether a file of that size can be written.
func takes(files vfs.FS, name string, size int64) bool {
	file, err := files.Create(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return false
	}
	for block := make([]byte, 1<<20); size > 0 && err == nil; size -= int64(len(block)) {
		_, err = file.Write(block)
	}
	return errors.Join(err, file.Close(), files.Remove(name)) == nil
}

// thaw has a store that is open only for reading opened afresh, if there is room, and
// waits a little for that. Reads are refused meanwhile, perhaps until there is space
// again, so it is left to the first commit: by then a node has loaded its directory.
func (s *Store) thaw() {
	s.thawMu.Lock()
	if s.thawing == nil && s.canRecover() && s.setReopening(true) {
		var done context.CancelFunc
		s.thawing, done = context.WithTimeout(context.Background(), 2*fullPatience)
		go func() {
			defer done()
			s.reopen()
		}()
	}
	thawing := s.thawing
	s.thawMu.Unlock()
	if thawing != nil {
		<-thawing.Done()
	}
}

func (s *Store) reopen() {
	defer s.reopens.Done()
	s.calls.Wait()
	if err := errors.Join(s.db.Close(), s.openForWriting()); err != nil {
		s.log.Fatalf("%v", err)
	}
	s.setReopening(false)
}

// setReopening fails on a closed store. Otherwise Close waits for a reopening that it begins.
func (s *Store) setReopening(reopening bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reopening = reopening && !s.closed; s.reopening {
		s.reopens.Add(1)
	}
	return !s.closed
}
