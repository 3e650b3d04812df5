package pebblestore

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/storetest"
	"example.com/halfway/internal/testbed/assert"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		dir := filepath.Join(t.TempDir(), "data", "store")
		return func() (store.Store, error) { return Open(t.Context(), dir, Options{}) }
	})
}

func open(t *testing.T, disk *Memory) *Store {
	t.Helper()
	s, err := disk.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestCommitsSurviveAPowerCut(t *testing.T) {
	disk := NewMemory()
	for round := range 6 {
		s := open(t, disk)
		if got := len(storetest.Dump(t, s, "k", "l")); got != round {
			t.Fatalf("%d of %d commits survived", got, round)
		}
		var batch store.Batch
		key := fmt.Appendf(nil, "k%d", round)
		if round%2 == 1 {
			batch.Expect(key, nil)
		}
		batch.Put(key, make([]byte, 2000))
		if err := s.Commit(t.Context(), &batch); err != nil {
			t.Fatal(err)
		}
		disk = disk.Crash(0, 0)
	}
}

func TestASecondNodeCannotOpenTheFolder(t *testing.T) {
	disk := NewMemory()
	open(t, disk)
	if _, err := disk.Open(t.Context()); !errors.Is(err, fault.Conflict) {
		t.Fatalf("second open: %v", err)
	}
}

func TestABadBlockSpoilsOnlyItsOwnValues(t *testing.T) {
	dir := t.TempDir()
	reopen := func() *Store {
		s, err := Open(t.Context(), dir, Options{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	s := reopen()
	var batch store.Batch
	for _, key := range []string{"a", "b", "c"} {
		batch.Put([]byte(key), bytes.Repeat([]byte(key), 33_000))
	}
	err := errors.Join(s.Commit(t.Context(), &batch), s.db.Flush(), s.Close())
	files, _ := filepath.Glob(filepath.Join(dir, "*.blob"))
	if err != nil || len(files) != 1 {
		t.Fatal(err, files)
	}
	data, err := os.ReadFile(files[0])
	if err = errors.Join(err, os.WriteFile(files[0], bytes.Replace(data, []byte("bbbb"), []byte("bbxb"), 1), 0o600)); err != nil {
		t.Fatal(err)
	}
	s = reopen()
	defer s.Close()
	for key, want := range map[string]error{"a": nil, "b": store.ErrDamaged, "c": nil} {
		_, got := s.GetMany(t.Context(), [][]byte{[]byte(key)})
		scanned := s.Scan(t.Context(), []byte(key), []byte(key+"0"), func(_, _ []byte) bool { return true })
		if !errors.Is(got, want) || !errors.Is(scanned, want) {
			t.Errorf("%s: %v, and in a scan %v", key, got, scanned)
		}
	}
	for bad := range s.blocks.known.Range {
		if bad.(block).offset <= 0 {
			t.Errorf("the block's place was not understood: %v", bad)
		}
	}
}

func TestAScanGoesAroundBadBlocks(t *testing.T) {
	dir := t.TempDir()
	reopen := func() *Store {
		return assert.Must(Open(t.Context(), dir, Options{Logger: slog.New(slog.DiscardHandler)}))(t)
	}
	s := reopen()
	// In a file of their own, and so in sight of a scan that ends before the next.
	var earlier store.Batch
	earlier.Put([]byte("i"), nil)
	earlier.Put([]byte("j"), nil)
	assert.OK(t, errors.Join(s.Commit(t.Context(), &earlier), s.db.Flush()))
	storetest.FillToDamage(t, s)
	assert.OK(t, errors.Join(s.db.Flush(), s.Close()))
	for _, file := range assert.Must(filepath.Glob(filepath.Join(dir, "*.sst")))(t) {
		data := assert.Must(os.ReadFile(file))(t)
		assert.OK(t, os.WriteFile(file, bytes.ReplaceAll(data, []byte(storetest.Spot), bytes.ToUpper([]byte(storetest.Spot))), 0o600))
	}
	s = reopen()
	defer s.Close()
	storetest.CheckAroundDamage(t, s)

	// A log that is yet to be flushed is read beside the files.
	earlier.Put([]byte("jj"), nil)
	assert.OK(t, s.Commit(t.Context(), &earlier))
	var read []string
	assert.OK(t, store.ScanAround(t.Context(), s, store.Span{Start: []byte("i")}, func(key, _ []byte) bool {
		read = append(read, string(key))
		return len(read) < 3
	}, func(lost store.Span) error { return fmt.Errorf("lost %q", lost) }))
	assert.Same(t, "the keys before the damaged file", read, []string{"i", "j", "jj"})
}

func TestRoomAndBallastFollowFreeSpace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := NewMemory()
		s := open(t, disk)
		for _, step := range []struct {
			freeMiB       uint64
			full, ballast bool
		}{{9000, false, true}, {500, true, true}, {100, true, false}, {520, true, false}, {600, false, false}, {9000, false, true}} {
			disk.SetFreeBytes(step.freeMiB << 20)
			time.Sleep(time.Second)
			_, missing := disk.files.Stat(s.disk.ballastPath())
			if err := s.Room(0); errors.Is(err, fault.Quota) != step.full || (missing == nil) != step.ballast {
				t.Errorf("%+v: Room = %v, ballast: %v", step, err, missing)
			}
		}
	})
}
