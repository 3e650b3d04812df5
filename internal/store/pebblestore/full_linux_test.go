package pebblestore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/halfway/internal/store"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// Small memtables have the disk fill under logs, flushes, compactions and the manifest alike.
func TestAFullDiskLosesNothingAndHealsItself(t *testing.T) {
	folder := testbed.SmallDisk(t, 64)
	reopen := func() *Store {
		s, err := Open(t.Context(), filepath.Join(folder, "store"), Options{MinFreeBytes: 1, MemTableBytes: 256 << 10})
		assert.OK(t, err)
		return s
	}
	s := reopen()
	var mu sync.Mutex // guards acknowledged
	acknowledged := map[string][]byte{}
	put := func(random *rand.Rand) error {
		key := fmt.Appendf(nil, "k%016x", random.Uint64())
		value := bytes.Repeat(key, 1+random.IntN(1000))
		var batch store.Batch
		batch.Put(key, value)
		err := s.Commit(t.Context(), &batch)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			acknowledged[string(key)] = value
		}
		return err
	}
	check := func() {
		for key, want := range acknowledged {
			if got, err := s.Get(t.Context(), []byte(key)); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%s is lost: %v", key, err)
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 0))
	recovers := func() { testbed.Eventually(t, "commits work", func() bool { return put(random) == nil }) }

	for round := range uint64(3) {
		var writers sync.WaitGroup
		for range 100 {
			assert.OK(t, put(random))
		}
		release := testbed.FillDisk(t, folder)
		for writer := range uint64(4) {
			writers.Go(func() {
				random := rand.New(rand.NewPCG(2+round, writer))
				err := put(random)
				for ; err == nil; err = put(random) {
				}
				if !errors.Is(err, store.ErrFull) {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		check()
		release()
		recovers()
	}

	assert.OK(t, s.Close())
	release := testbed.FillDisk(t, folder)
	s = reopen()
	defer s.Close()
	if check(); !errors.Is(put(random), store.ErrFull) {
		t.Error("a store that was opened on a full disk did not say so")
	}
	release()
	recovers()
	check()
}

func TestANewStoreOnAFullDiskIsRefused(t *testing.T) {
	folder := testbed.SmallDisk(t, 1)
	testbed.FillDisk(t, folder)
	if _, err := Open(t.Context(), filepath.Join(folder, "store"), Options{}); !errors.Is(err, store.ErrFull) {
		t.Error(err)
	}
}

// lyingFile fails its first sync, as a kernel does that then drops the pages.
type lyingFile struct {
	vfs.File
	syncs int
}

func (f *lyingFile) Sync() error { return f.SyncData() }

func (f *lyingFile) SyncData() error {
	if f.syncs++; f.syncs == 1 {
		return syscall.ENOSPC
	}
	return nil
}

func TestAFailedSyncIsNotRepeated(t *testing.T) {
	files := open(t, NewMemory()).files
	for _, sync := range []func(vfs.File) error{vfs.File.Sync, vfs.File.SyncData} {
		for _, file := range []vfs.File{patientFile{&lyingFile{}, files}, tableFile{&lyingFile{}, files}} {
			if err := sync(file); !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("%T: %v", file, err)
			}
		}
	}
}

// crowdedFiles has no descriptor to give at first.
type crowdedFiles struct {
	vfs.FS
	refusals int
}

func (c *crowdedFiles) OpenReadWrite(name string, category vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	if c.refusals--; c.refusals >= 0 {
		return nil, syscall.EMFILE
	}
	return c.FS.OpenReadWrite(name, category)
}

func TestANewLogWaitsForADescriptor(t *testing.T) {
	files := &patientFiles{FS: &crowdedFiles{vfs.NewMem(), 2}}
	assert.OK(t, assert.Must(files.Create("1.log", vfs.WriteCategoryUnspecified))(t).Close())
	assert.OK(t, assert.Must(files.ReuseForWrite("1.log", "2.log", vfs.WriteCategoryUnspecified))(t).Close())
	assert.Same(t, "the files", assert.Must(files.List(""))(t), []string{"2.log"})
}

// Another program may take what is free at any moment of the opening.
func TestOpeningOnANearlyFullDiskWritesNothing(t *testing.T) {
	folder := testbed.SmallDisk(t, 64)
	dir := filepath.Join(folder, "store")
	reopen := func() *Store { return assert.Must(Open(t.Context(), dir, Options{}))(t) }
	var batch store.Batch
	batch.Put([]byte("k"), make([]byte, 100_000))
	s := reopen()
	assert.OK(t, errors.Join(s.Commit(t.Context(), &batch), s.Close()))
	files := func() []string { return assert.Must(filepath.Glob(filepath.Join(dir, "*")))(t) }
	before := files()
	s = reopen()
	defer s.Close()
	assert.Must(s.Get(t.Context(), []byte("k")))(t)
	assert.Same(t, "the files", files(), before)

	s.disk.stop() // so that it still counts on the space
	s.disk.quit = make(chan struct{})
	release := testbed.FillDisk(t, folder)
	if err := s.Commit(t.Context(), &batch); !errors.Is(err, store.ErrFull) {
		t.Error(err)
	}
	release()
	testbed.Eventually(t, "commits work", func() bool { return s.Commit(t.Context(), &batch) == nil })
}
