package broker

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/engine"
	"example.com/halfway/internal/store/pebblestore"
	"example.com/halfway/internal/store/pgtest"
)

// engines has one store of each kind for all tests, which differ in namespace.
var engines = map[string]store.Store{}

type mainT struct{ cleanups []func() }

func (*mainT) Helper()                           {}
func (*mainT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *mainT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-test.fuzzworker") {
		m.Run()
		return
	}
	t := &mainT{}
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	add := func(name string, s store.Store, err error) {
		if err != nil {
			log.Panic(err)
		}
		engines[name] = s
		t.Cleanup(func() { s.Close() })
	}
	memory, err := pebblestore.NewMemory().Open(context.Background())
	add("pebble", memory, err)
	postgres, err := engine.Open(context.Background(), engine.Config{URL: pgtest.Start(t).NewDatabase()})
	add("postgres", postgres, err)
	m.Run()
}

// testStore calls a store from outside the test's fake-clock bubble, whose time
// then stands still while a call lasts. Its hooks make it misbehave.
type testStore struct {
	store.Store
	turn    sync.Mutex
	calls   chan func()
	replies chan struct{}

	mu        sync.Mutex
	intercept func(commit func() error) error
	room      error

	commits, reads atomic.Int64
}

func newTestStore(t *testing.T, s store.Store) *testStore {
	ts := &testStore{Store: s, calls: make(chan func()), replies: make(chan struct{})}
	go func() {
		for call := range ts.calls {
			call()
			ts.replies <- struct{}{}
		}
	}()
	t.Cleanup(func() { close(ts.calls) })
	return ts
}

func (s *testStore) outside(call func(context.Context)) {
	s.turn.Lock()
	defer s.turn.Unlock()
	s.calls <- func() { call(context.Background()) }
	<-s.replies
}

func (s *testStore) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *testStore) Get(_ context.Context, key []byte) (value []byte, err error) {
	s.outside(func(ctx context.Context) { value, err = s.Store.Get(ctx, key) })
	return value, err
}

// unreadable is a value whose checksum is taken to be wrong.
const unreadable = "unreadable"

func (s *testStore) GetMany(_ context.Context, keys [][]byte) (values [][]byte, err error) {
	s.reads.Add(1)
	s.outside(func(ctx context.Context) { values, err = s.Store.GetMany(ctx, keys) })
	if slices.ContainsFunc(values, func(value []byte) bool { return string(value) == unreadable }) {
		return nil, store.ErrDamaged
	}
	return values, err
}

func (s *testStore) Scan(_ context.Context, start, end []byte, visit func(key, value []byte) bool) (err error) {
	var pairs [][2][]byte
	s.outside(func(ctx context.Context) {
		err = s.Store.Scan(ctx, start, end, func(key, value []byte) bool {
			pairs = append(pairs, [2][]byte{bytes.Clone(key), bytes.Clone(value)})
			return true
		})
	})
	for _, pair := range pairs {
		if string(pair[1]) == unreadable {
			return store.ErrDamaged
		}
		if !visit(pair[0], pair[1]) {
			break
		}
		clear(pair[0]) // whoever kept them should not have
		clear(pair[1])
	}
	return err
}

func (s *testStore) Commit(_ context.Context, batch *store.Batch) error {
	commit := func() (err error) {
		s.outside(func(ctx context.Context) { err = s.Store.Commit(ctx, batch) })
		return err
	}
	var intercept func(func() error) error
	s.commits.Add(1)
	s.set(func() { intercept = s.intercept })
	if intercept != nil {
		return intercept(commit)
	}
	return commit()
}

func (s *testStore) Room(int64) (err error) {
	s.set(func() { err = s.room })
	return err
}

// stall holds commits back until resume is called.
func (s *testStore) stall() (resume func()) {
	gate := make(chan struct{})
	s.set(func() { s.intercept = func(commit func() error) error { <-gate; return commit() } })
	return func() { close(gate) }
}
