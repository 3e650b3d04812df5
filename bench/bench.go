package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"
)

// Settings are the same for every suite of a run.
type Settings struct {
	Rounds int     `json:"rounds"`
	Scale  float64 `json:"scale"`
}

// Bench is a running suite. It has the methods of testing.TB that helpers need,
// with the same meanings, so that tests and benchmarks share those helpers.
type Bench struct {
	Settings
	name   string
	ctx    context.Context
	tables []tableRecord // the suite's goroutine only

	mu       sync.Mutex // guards cleanups and failed
	cleanups []func()
	failed   bool
}

func runSuite(ctx context.Context, name string, settings Settings, suite func(*Bench)) *Bench {
	ctx, cancel := context.WithCancel(ctx)
	b := &Bench{Settings: settings, name: name, ctx: ctx}
	var done sync.WaitGroup
	done.Go(func() { // a goroutine of its own, for Fatalf to end
		defer b.cleanUp()
		defer cancel()
		suite(b)
	})
	done.Wait()
	return b
}

func (b *Bench) cleanUp() {
	b.mu.Lock()
	if len(b.cleanups) == 0 {
		b.mu.Unlock()
		return
	}
	last := b.cleanups[len(b.cleanups)-1]
	b.cleanups = b.cleanups[:len(b.cleanups)-1]
	b.mu.Unlock()
	defer b.cleanUp() // also if last calls Fatalf
	last()
}

// Duration returns how long to run a case that usually runs for d.
func (b *Bench) Duration(d time.Duration) time.Duration { return time.Duration(float64(d) * b.Scale) }

// Context ends with the suite, or when the user interrupts it.
func (b *Bench) Context() context.Context { return b.ctx }

// Name is the suite's.
func (b *Bench) Name() string { return b.name }

// Helper does nothing.
func (b *Bench) Helper() {}

// Logf tells the user of progress, apart from the results.
func (b *Bench) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", b.name, fmt.Sprintf(format, args...))
}

// Errorf marks the suite as failed, and lets it go on.
func (b *Bench) Errorf(format string, args ...any) {
	b.Logf("FAILED: "+format, args...)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failed = true
}

// Fatalf ends the suite. Only the suite's own goroutine may call it.
func (b *Bench) Fatalf(format string, args ...any) {
	b.Errorf(format, args...)
	runtime.Goexit()
}

// Must ends the suite if err is not nil.
func (b *Bench) Must(err error) {
	if err != nil {
		b.Fatalf("%v", err)
	}
}

// Failed reports whether Errorf or Fatalf was called.
func (b *Bench) Failed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failed
}

// Cleanup has f called when the suite ends, before those added earlier.
func (b *Bench) Cleanup(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cleanups = append(b.cleanups, f)
}

// TempDir returns a new folder that is removed when the suite ends.
func (b *Bench) TempDir() string {
	dir, err := os.MkdirTemp("", "halfway-bench-")
	b.Must(err)
	b.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
