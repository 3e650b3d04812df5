package directory

import (
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"

	"github.com/google/btree"
)

// State is the whole directory at one version. It never changes.
type State struct {
	version uint64
	records *btree.BTreeG[*record]
}

// Tx is a State being changed. Reads through it see its own writes.
type Tx struct {
	State
	changed []string
}

type record struct {
	key     string
	raw     []byte
	decoded atomic.Value // *T of the record's table, once it has been read
}

func newRecords() *btree.BTreeG[*record] {
	const degree = 16
	return btree.NewG(degree, func(a, b *record) bool { return a.key < b.key })
}

func (s *State) find(key string) *record {
	r, _ := s.records.Get(&record{key: key})
	return r
}

// Table names a kind of record, stored as JSON. It is the prefix of their keys
// and ends in a slash. The values that it returns are shared: change a copy.
type Table[T any] string

func (t Table[T]) decode(r *record) *T {
	if r == nil {
		return nil
	}
	if value, ok := r.decoded.Load().(*T); ok {
		return value
	}
	value := new(T)
	if err := json.Unmarshal(r.raw, value); err != nil {
		// Carrying on as if the record were absent would lose it or grant too much.
		panic(fmt.Sprintf("the stored record %q is damaged; restore a backup: %v", r.key, err))
	}
	r.decoded.Store(value)
	return value
}

// Get returns the record at key, or nil.
func (t Table[T]) Get(s *State, key string) *T { return t.decode(s.find(string(t) + key)) }

// All yields, in order, the records whose keys start with prefix.
func (t Table[T]) All(s *State, prefix string) iter.Seq2[string, *T] {
	return t.From(s, prefix, prefix)
}

// From is All, leaving out the keys before start.
func (t Table[T]) From(s *State, prefix, start string) iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		within := string(t) + prefix
		s.records.AscendGreaterOrEqual(&record{key: string(t) + max(prefix, start)}, func(r *record) bool {
			return strings.HasPrefix(r.key, within) && yield(r.key[len(t):], t.decode(r))
		})
	}
}

// Put stores value at key. Do not call it while ranging over the same Tx.
func (t Table[T]) Put(tx *Tx, key string, value T) {
	raw, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("table %s holds a type that JSON cannot: %v", string(t), err))
	}
	r := &record{key: string(t) + key, raw: raw}
	r.decoded.Store(&value)
	tx.records.ReplaceOrInsert(r)
	tx.changed = append(tx.changed, r.key)
}

// Delete removes the record at key, if there is one.
func (t Table[T]) Delete(tx *Tx, key string) {
	if r, found := tx.records.Delete(&record{key: string(t) + key}); found {
		tx.changed = append(tx.changed, r.key)
	}
}

// DeleteAll removes the records whose keys start with prefix.
func (t Table[T]) DeleteAll(tx *Tx, prefix string) {
	var keys []string
	for key := range t.All(&tx.State, prefix) {
		keys = append(keys, key)
	}
	for _, key := range keys {
		t.Delete(tx, key)
	}
}

// Subscribe calls notify for each record that changes from now on, on this node
// or another, after the new State is visible. One of before and after is nil when
// the record came or went. notify must not block, Update or Refresh.
func (t Table[T]) Subscribe(d *Directory, notify func(key string, before, after *T)) (stop func()) {
	return d.subscribe(func(key string, before, after *record) {
		if key, ok := strings.CutPrefix(key, string(t)); ok {
			notify(key, t.decode(before), t.decode(after))
		}
	})
}
