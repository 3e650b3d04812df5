package pebblestore

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/storetest"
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
			if err := s.Room(); errors.Is(err, fault.Quota) != step.full || (missing == nil) != step.ballast {
				t.Errorf("%+v: Room = %v, ballast: %v", step, err, missing)
			}
		}
	})
}
