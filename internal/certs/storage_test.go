package certs

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/store/pebblestore"
	"example.com/halfway/internal/testbed/assert"
)

// twoNodes share one store.
func twoNodes(t *testing.T) (a, b *storage) {
	shared, err := pebblestore.NewMemory().Open(t.Context())
	assert.OK(t, err)
	t.Cleanup(func() { _ = shared.Close() })
	open := func() *storage {
		d, err := directory.Open(t.Context(), shared, true, slog.New(slog.DiscardHandler))
		assert.OK(t, err)
		t.Cleanup(d.Close)
		return newStorage(d)
	}
	return open(), open()
}

func TestNodesShareFiles(t *testing.T) {
	a, b := twoNodes(t)
	ctx := t.Context()
	for _, key := range []string{"top/one/x", "top/one/y", "top/two", "topmost"} {
		assert.OK(t, a.Store(ctx, key, []byte(key)))
	}
	if value, err := b.Load(ctx, "top/two"); string(value) != "top/two" {
		t.Errorf("loaded %q, %v", value, err)
	}
	children, _ := b.List(ctx, "top", false)
	all, _ := b.List(ctx, "top", true)
	if !slices.Equal(children, []string{"top/one", "top/two"}) || !slices.Equal(all, []string{"top/one", "top/one/x", "top/one/y", "top/two"}) {
		t.Errorf("listed %v and %v", children, all)
	}
	assert.OK(t, b.Delete(ctx, "top"))
	if _, err := a.Load(ctx, "top/one/x"); !errors.Is(err, fs.ErrNotExist) || a.Exists(ctx, "top") || !a.Exists(ctx, "topmost") {
		t.Errorf("after the folder was deleted: %v", err)
	}
}

func TestALockLastsAsLongAsItsNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := twoNodes(t)
		assert.OK(t, a.Lock(t.Context(), "name"))
		ctx, cancel := context.WithTimeout(t.Context(), 3*staleBeats*beat)
		defer cancel()
		if err := b.Lock(ctx, "name"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("while the holder lives: %v", err)
		}
		a.held["name"].stop() // as if its node had died
		began := time.Now()
		assert.OK(t, b.Lock(t.Context(), "name"))
		if took := time.Since(began); took < staleBeats*beat {
			t.Errorf("the lock was taken over after %s", took)
		}
		assert.OK(t, a.Unlock(t.Context(), "name"))
		if lockTable.Get(a.newest(t.Context()), "name") == nil {
			t.Error("the former holder freed the new one's lock")
		}
		assert.OK(t, b.Unlock(t.Context(), "name"))
	})
}

// watchedContext counts its uses, of which each try at a lock makes a few.
type watchedContext struct {
	context.Context
	uses *atomic.Int64
}

func (c watchedContext) Done() <-chan struct{} {
	c.uses.Add(1)
	return c.Context.Done()
}

func TestWaitingLongForALockSparesTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := twoNodes(t)
		assert.OK(t, a.Lock(t.Context(), "name"))
		defer a.unlockAll(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), 100*beat)
		defer cancel()
		var uses atomic.Int64
		if err := b.Lock(watchedContext{ctx, &uses}, "name"); err == nil || uses.Load() > 500 {
			t.Errorf("after %d steps: %v", uses.Load(), err)
		}
	})
}
