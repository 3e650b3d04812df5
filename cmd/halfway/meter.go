package main

import (
	"fmt"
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
