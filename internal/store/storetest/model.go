package storetest

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/halfway/internal/store"
)

// model is what a store should hold, and a source of calls that often collide.
type model struct {
	entries map[string][]byte
	random  *rand.Rand
}

func (m *model) key() []byte {
	key := []byte{'k'}
	for range m.random.IntN(3) {
		key = append(key, "\x00a\\\x80\xff"[m.random.IntN(5)])
	}
	return key
}

func (m *model) end() []byte {
	if m.random.IntN(8) == 0 {
		return nil
	}
	return m.key()
}

func (m *model) value() []byte {
	return [][]byte{nil, {}, {0}, []byte("v"), m.key(), bytes.Repeat(m.key(), 900)}[m.random.IntN(6)]
}

// keysIn lists the keys of a range in order.
func (m *model) keysIn(start, end []byte) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.entries)), func(key string) bool {
		return key < string(start) || end != nil && key >= string(end)
	})
}

// batch makes up a batch and, if its conditions hold, applies it to the model.
func (m *model) batch() (batch *store.Batch, holds bool) {
	batch, holds = &store.Batch{}, true
	for range m.random.IntN(3) {
		key := m.key()
		value := m.entries[string(key)]
		if m.random.IntN(4) == 0 {
			value = m.value()
		}
		holds = holds && same(value, m.entries[string(key)])
		batch.Conditions = append(batch.Conditions, store.Condition{Key: key, Value: value, Shared: m.random.IntN(2) == 0})
	}
	before := maps.Clone(m.entries)
	for range m.random.IntN(10) {
		switch key, choice := m.key(), m.random.IntN(12); {
		case choice < 8:
			value := m.value()
			batch.Put(key, value)
			m.entries[string(key)] = append([]byte{}, value...)
		case choice < 11:
			batch.Delete(key)
			delete(m.entries, string(key))
		default:
			end := m.end()
			batch.DeleteRange(key, end)
			for _, key := range m.keysIn(key, end) {
				delete(m.entries, key)
			}
		}
	}
	if !holds {
		m.entries = before
	}
	return batch, holds
}

// same tells a missing value from an empty one.
func same(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func agreesWithAMap(t *testing.T, s store.Store) {
	m := &model{entries: map[string][]byte{}, random: rand.New(rand.NewPCG(1, 2))}
	for step := range 500 {
		batch, holds := m.batch()
		if err := s.Commit(t.Context(), batch); holds && err != nil || !holds && !errors.Is(err, store.ErrConflict) {
			t.Fatalf("step %d: Commit = %v, conditions hold: %t", step, err, holds)
		}

		keys := [][]byte{m.key(), m.key(), m.key(), m.key()}[:m.random.IntN(5)]
		values, err := s.GetMany(t.Context(), keys)
		must(t, err)
		for i, key := range keys {
			want := m.entries[string(key)]
			got, err := s.Get(t.Context(), key)
			if !same(got, want) || !same(values[i], want) || errors.Is(err, store.ErrNotFound) != (want == nil) {
				t.Fatalf("step %d: key %q: Get = %.20q, %v; GetMany = %.20q; want %.20q", step, key, got, err, values[i], want)
			}
		}

		start, end := m.key(), m.end()
		var visited []string
		must(t, s.Scan(t.Context(), start, end, func(key, value []byte) bool {
			visited = append(visited, string(key))
			return bytes.Equal(value, m.entries[string(key)])
		}))
		if want := m.keysIn(start, end); !slices.Equal(visited, want) {
			t.Fatalf("step %d: Scan(%q, %q) agreed on %q, want %q", step, start, end, visited, want)
		}
	}
}
