package main

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/socket"
)

// connectStandardStreams prints no events, since standard output is the data. It
// ends with the target's data, and fails if that was cut short.
func connectStandardStreams(ctx context.Context, a *app, c *client.Client, path string) error {
	conn, err := c.Dial(ctx, path)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer context.AfterFunc(ctx, func() { socket.Reset(conn, nil) })()
	sent, input := make(chan struct{}), &watchedInput{reader: a.stdin}
	// A read of standard input cannot be interrupted; the process's exit ends it.
	go func() {
		defer close(sent)
		if _, err := io.Copy(conn, input); err == nil {
			_ = socket.CloseWrite(conn)
		}
	}()
	if _, err = io.Copy(a.stdout, conn); err != nil {
		socket.Reset(conn, nil)
		return unlessStopped(ctx, err)
	}
	// The target may have closed only its own side, so input that is flowing is
	// passed on. Input that is idle, as a terminal's is, must not keep this running.
	for quiet := false; !quiet; {
		select {
		case <-sent:
			quiet = true
		case <-time.After(inputLinger):
			quiet = input.waiting()
		}
	}
	return conn.Close()
}

// inputLinger is how long standard input may be idle once the target has finished.
const inputLinger = 500 * time.Millisecond

// watchedInput notices when a reader has nothing to give.
type watchedInput struct {
	reader io.Reader
	since  atomic.Pointer[time.Time] // when the Read in progress began
}

func (w *watchedInput) Read(b []byte) (int, error) {
	w.since.Store(new(time.Now()))
	defer w.since.Store(nil)
	return w.reader.Read(b)
}

func (w *watchedInput) waiting() bool {
	since := w.since.Load()
	return since != nil && time.Since(*since) >= inputLinger
}
