package storetest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"example.com/halfway/internal/store"
)

// Spot is in the values that FillToDamage means to be damaged.
const Spot = "to be damaged"

const (
	damageKeys = 3000
	// keysPerSpot is more than a block or a page holds.
	keysPerSpot = 200
)

func spots() []int { return []int{0, 1500, damageKeys - 1} }

func damageKey(n int) []byte { return binary.BigEndian.AppendUint64([]byte("k"), uint64(n)<<8) }

// FillToDamage stores keys of which the first, the last and one between have Spot.
func FillToDamage(t *testing.T, s store.Store) {
	var batch store.Batch
	for n := range damageKeys {
		value := bytes.Repeat([]byte{'.'}, 300)
		if slices.Contains(spots(), n) {
			copy(value, Spot)
		}
		batch.Put(damageKey(n), value)
	}
	must(t, s.Commit(t.Context(), &batch))
}

// CheckAroundDamage expects each key either to be read, or to be reported as lost
// and really be unreadable.
func CheckAroundDamage(t *testing.T, s store.Store) {
	var lost []store.Span
	read := map[string]bool{}
	must(t, store.ScanAround(t.Context(), s, store.Span{Start: []byte("k"), End: []byte("l")}, func(key, _ []byte) bool {
		read[string(key)] = true
		return true
	}, func(keys store.Span) error {
		lost = append(lost, keys)
		return nil
	}))
	if len(lost) != len(spots()) || len(read) < damageKeys-len(spots())*keysPerSpot {
		t.Fatalf("%d keys were read, and these lost: %q", len(read), lost)
	}
	for n := range damageKeys {
		if key := damageKey(n); !read[string(key)] {
			_, err := s.GetMany(t.Context(), [][]byte{key})
			if !errors.Is(err, store.ErrDamaged) || !slices.ContainsFunc(lost, func(keys store.Span) bool { return keys.Overlaps(key) }) {
				t.Errorf("key %d was not read: %v", n, err)
			}
		}
	}
}
