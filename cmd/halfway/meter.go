package main

import (
	"context"
	"fmt"
	"io"
	"time"
)

// meter tells standard error how far long work has come: on one line of a terminal,
// and otherwise in the log now and then. Work that ends within a second shows nothing.
type meter struct {
	app   *app
	next  time.Time
	shown bool
}

func (a *app) meter() *meter { return &meter{app: a, next: time.Now().Add(time.Second)} }

// show is cheap enough to call at every step.
func (m *meter) show(state func() string) {
	if time.Now().Before(m.next) {
		return
	}
	if m.shown = !m.app.json && isTerminal(m.app.stderr); m.shown {
		fmt.Fprintf(m.app.stderr, "\r%s\x1b[K", state())
		m.next = time.Now().Add(200 * time.Millisecond)
		return
	}
	m.app.logger().Info("progress", "state", state())
	m.next = time.Now().Add(5 * time.Second)
}

// clear makes way for the result.
func (m *meter) clear() {
	if m.shown {
		fmt.Fprint(m.app.stderr, "\r\x1b[K")
	}
}

// meteredReader shows progress, and stops when ctx ends.
type meteredReader struct {
	ctx          context.Context
	from         io.Reader
	meter        *meter
	verb         string
	count, total int64 // total is 0 if unknown
	failure      error // of from
}

func (r *meteredReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.from.Read(p)
	if r.count += int64(n); err != nil && err != io.EOF {
		r.failure = err
	}
	r.meter.show(func() string {
		if r.total == 0 {
			return fmt.Sprintf("%s %s so far", r.verb, showSize(r.count))
		}
		return fmt.Sprintf("%s %d%% of %s", r.verb, 100*r.count/r.total, showSize(r.total))
	})
	return n, err
}

func showSize(size int64) string {
	if size < 1e6 {
		return fmt.Sprintf("%.1f kB", float64(size)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(size)/1e6)
}
