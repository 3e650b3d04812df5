package pgstore

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/store/storetest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestDamagedPagesSpoilOnlyTheirRows(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	url := server.NewDatabase()
	s := open(t, url, Options{})
	// Keeps the format's row off the first damaged page.
	assert.OK(t, errors.Join(put(t, s, "a", make([]byte, 7900)), put(t, s, "large", bytes.Repeat([]byte(storetest.Spot), 10_000))))
	storetest.FillToDamage(t, s)
	server.Damage(url, []byte(storetest.Spot))
	s = open(t, url, Options{})
	storetest.CheckAroundDamage(t, s)

	if _, err := s.Get(t.Context(), []byte("large")); !errors.Is(err, store.ErrDamaged) {
		t.Errorf("a large value: %v", err)
	}
	var batch store.Batch
	batch.Delete([]byte("large"))
	batch.Delete([]byte("a"))
	batch.DeleteRange([]byte("k"), []byte("l"))
	assert.OK(t, s.Commit(t.Context(), &batch))
	if _, err := s.Get(t.Context(), []byte("a")); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("what was deleted beside it: %v", err)
	}
	assert.OK(t, store.ScanAround(t.Context(), s, store.Span{Start: []byte("a")}, func(key, _ []byte) bool {
		t.Errorf("%q is left", key)
		return false
	}, func(store.Span) error { return nil }))
}

func TestAFullDiskRefusesSendsAndStillDeletes(t *testing.T) {
	t.Parallel()
	// The log has a disk of its own, or PostgreSQL would exit.
	folder, server := testbed.SmallDisk(t, 24), pgtest.Start(t)
	url := server.NewDatabaseIn(folder)
	s := open(t, url, Options{})
	other := filepath.Join(folder, "another program's")
	assert.OK(t, os.WriteFile(other, make([]byte, 4<<20), 0o600))
	value, stored := make([]byte, 1<<20), 0
	err := put(t, s, "0", value)
	for ; err == nil; err = put(t, s, fmt.Sprint(stored), value) {
		stored++
	}
	if !errors.Is(err, store.ErrFull) || !errors.Is(s.Room(0), fault.Quota) || stored == 0 {
		t.Fatalf("after %d values: %v; Room: %v", stored, err, s.Room(0))
	}
	assert.Same(t, "the values kept", len(storetest.Dump(t, s, "0", "a")), stored)
	var batch store.Batch
	batch.DeleteRange([]byte("0"), []byte("a"))
	assert.OK(t, errors.Join(s.Commit(t.Context(), &batch), os.Remove(other), put(t, s, "again", value)))
	s.fullAt.Store(new(time.Now().Add(-fullPause)))
	assert.OK(t, s.Room(0))
}

func TestOnlyWhatTheStandbyHasIsAcknowledged(t *testing.T) {
	t.Parallel()
	// Defaults that would skip the standby, and hide PostgreSQL's warning.
	primary := pgtest.Start(t, "synchronous_commit=local", "client_min_messages=error")
	url := primary.NewDatabase()
	standby := primary.StartStandby()
	s := open(t, strings.Replace(url, primary.Address, standby.Address+","+primary.Address, 1), Options{})
	assert.OK(t, put(t, s, "confirmed", []byte("kept")))

	standby.Stop()
	outcome := make(chan error)
	go func() { outcome <- put(t, s, "unconfirmed", nil) }()
	testbed.Eventually(t, "the wait for the standby is cancelled", func() (cancelled bool) {
		return pgtest.Query(url, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'", &cancelled) == nil
	})
	if err := <-outcome; !errors.Is(err, fault.Unavailable) {
		t.Errorf("without the standby: %v", err)
	}

	primary.Crash()
	standby.Restart()
	standby.Promote()
	eventually(t, func() error { return put(t, s, "after", nil) })
	assert.Same(t, "after the failover", string(assert.Must(s.Get(t.Context(), []byte("confirmed")))(t)), "kept")
}
