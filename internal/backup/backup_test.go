package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pebblestore"
	"example.com/halfway/internal/store/storetest"
	"example.com/halfway/internal/testbed/assert"
)

func storeWith(tb testing.TB, entries map[string]string) store.Store {
	tb.Helper()
	s, err := pebblestore.NewMemory().Open(tb.Context())
	assert.OK(tb, err)
	tb.Cleanup(func() { s.Close() })
	var batch store.Batch
	for key, value := range entries {
		batch.Put([]byte(key), []byte(value))
	}
	assert.OK(tb, s.Commit(tb.Context(), &batch))
	return s
}

func backupOf(tb testing.TB, sources ...Source) []byte {
	tb.Helper()
	var file bytes.Buffer
	assert.OK(tb, Write(tb.Context(), &file, sources...))
	return file.Bytes()
}

func smallBackup(tb testing.TB) []byte {
	return backupOf(tb, Source{Store: storeWith(tb, map[string]string{"d\x00": "", "m1": "line\n", "m2": strings.Repeat("x", 200)})})
}

// largeStore takes several batches to restore.
func largeStore(t *testing.T) store.Store {
	entries := map[string]string{"\x01low": "", "\xffhigh": strings.Repeat("large", 1<<20)}
	for i := range 2*batchRecords + 7 {
		entries[fmt.Sprint("m", i)] = fmt.Sprint(i)
	}
	return storeWith(t, entries)
}

func unchanged(context.Context) error { return nil }

func sameEntries(t *testing.T, a, b store.Store) bool {
	return maps.Equal(storetest.Dump(t, a, "", ""), storetest.Dump(t, b, "", ""))
}

func TestARestoredStoreEqualsTheOriginal(t *testing.T) {
	original, restored := largeStore(t), storeWith(t, nil)
	file := backupOf(t, Source{Store: original})
	summary, err := Restore(t.Context(), restored, bytes.NewReader(file), unchanged)
	assert.OK(t, err)
	if !sameEntries(t, original, restored) || summary.Records != 2*batchRecords+9 || summary.Bytes != int64(len(file)) {
		t.Errorf("the stores differ, or the summary is wrong: %+v", summary)
	}
}

func TestSourcesAreMerged(t *testing.T) {
	first := storeWith(t, map[string]string{"d": "1", "ma": "stale"})
	further := storeWith(t, map[string]string{"d": "another cluster's", "ma": "2", "mb": "another namespace's"})
	restored := storeWith(t, nil)
	_, err := Restore(t.Context(), restored, bytes.NewReader(backupOf(t, Source{Store: first}, Source{Store: further, Prefix: []byte("ma")})), unchanged)
	assert.OK(t, err)
	if !sameEntries(t, restored, storeWith(t, map[string]string{"d": "1", "ma": "2"})) {
		t.Errorf("restored %q", storetest.Dump(t, restored, "", ""))
	}
}

func TestEveryCutAndFlippedBitIsRefused(t *testing.T) {
	file := smallBackup(t)
	_, err := Check(iotest.OneByteReader(bytes.NewReader(file)))
	assert.OK(t, err)
	spoilt := [][]byte{append(bytes.Clone(file), 0), bytes.ReplaceAll(file, []byte("\r\n"), []byte("\n"))}
	for i := range file {
		spoilt = append(spoilt, file[:i])
		for bit := range 8 {
			flipped := bytes.Clone(file)
			flipped[i] ^= 1 << bit
			spoilt = append(spoilt, flipped)
		}
	}
	for _, file := range spoilt {
		if _, err := Check(bytes.NewReader(file)); !errors.Is(err, fault.Invalid) {
			t.Fatalf("%q: %v", file, err)
		}
	}
}

func TestANewerBackupIsRefused(t *testing.T) {
	for _, version := range []int{len(Magic), len(Magic) + 1} {
		file := smallBackup(t)
		file[version]++
		if _, err := Check(bytes.NewReader(file)); err == nil || !strings.Contains(err.Error(), "newer Halfway") {
			t.Error(err)
		}
	}
}

func TestAFailedRestoreChangesNothing(t *testing.T) {
	file := backupOf(t, Source{Store: largeStore(t)})
	empty, used := storeWith(t, nil), storeWith(t, map[string]string{"d": "mine"})

	if _, err := Restore(t.Context(), empty, bytes.NewReader(file[:len(file)-1]), unchanged); !errors.Is(err, fault.Invalid) || !sameEntries(t, empty, storeWith(t, nil)) {
		t.Errorf("a cut backup: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Restore(ctx, empty, bytes.NewReader(file), func(context.Context) error { cancel(); return nil }); !errors.Is(err, context.Canceled) || !sameEntries(t, empty, storeWith(t, nil)) {
		t.Errorf("an interrupted restore: %v", err)
	}
	if _, err := Restore(t.Context(), used, bytes.NewReader(file), unchanged); !errors.Is(err, fault.Conflict) || !sameEntries(t, used, storeWith(t, map[string]string{"d": "mine"})) {
		t.Errorf("a store in use: %v", err)
	}
}

// The first restore stands for one whose process was killed, or is merely slow.
func TestALaterRestoreTakesOverFromAnUnfinishedOne(t *testing.T) {
	target, later := storeWith(t, nil), storeWith(t, map[string]string{"d": "later"})
	_, err := Restore(t.Context(), target, bytes.NewReader(smallBackup(t)), func(ctx context.Context) error {
		_, err := Restore(ctx, target, bytes.NewReader(backupOf(t, Source{Store: later})), unchanged)
		assert.OK(t, err)
		return nil
	})
	if !errors.Is(err, fault.Conflict) || !sameEntries(t, target, later) {
		t.Errorf("the first restore ended with %v, and left %q", err, storetest.Dump(t, target, "", ""))
	}
}

func TestSaveReplacesOnlyABackupAndOnlyWithASoundOne(t *testing.T) {
	dir, file := t.TempDir(), smallBackup(t)
	path, notes := filepath.Join(dir, "backup"), filepath.Join(dir, "notes")
	assert.OK(t, os.WriteFile(notes, []byte("notes"), 0o600))
	for range 2 {
		_, err := Save(path, bytes.NewReader(file))
		assert.OK(t, err)
	}
	_, cutErr := Save(path, bytes.NewReader(file[:50]))
	_, notesErr := Save(notes, bytes.NewReader(file))
	saved, _ := os.ReadFile(path)
	kept, _ := os.ReadFile(notes)
	left, _ := os.ReadDir(dir)
	if cutErr == nil || notesErr == nil || !bytes.Equal(saved, file) || string(kept) != "notes" || len(left) != 2 {
		t.Errorf("errors: %v; %v; files: %v", cutErr, notesErr, left)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is not private: %v, %v", info, err)
	}
}

func FuzzRead(f *testing.F) {
	file := smallBackup(f)
	f.Add(file[:len(file)-sha256.Size])
	f.Add([]byte(Magic + "\x01\x01\x00\x01k\xff\xff\xff\x3f"))
	f.Fuzz(func(t *testing.T, body []byte) {
		// With its checksum, so that the fuzzer gets to make sound backups.
		sum := sha256.Sum256(body)
		seen := 0
		summary, err := read(io.MultiReader(bytes.NewReader(body), bytes.NewReader(sum[:])), func(key, value []byte) error {
			var batch store.Batch
			batch.Put(key, value)
			seen += batch.Size()
			return batch.Validate()
		})
		if err != nil && !errors.Is(err, fault.Invalid) || err == nil && (summary.Bytes != int64(len(body)+len(sum)) || seen > len(body)) {
			t.Fatalf("%+v, %v", summary, err)
		}
	})
}
