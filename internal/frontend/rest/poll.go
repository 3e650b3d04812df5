package rest

import (
	"context"
	"time"

	"example.com/halfway/internal/fault"
)

// How long a request waits for a message, a session or room in a buffer.
const (
	defaultWait = time.Minute
	longestWait = 5 * time.Minute
)

// poll is a request's wait.
type poll struct {
	// ctx ends with the caller's key and when the node starts to drain, so that neither waits for the timeout.
	ctx  context.Context
	wait time.Duration
	// crowded is set if the request wanted to wait and its namespace had no place for
	// it. It then gets what is there at once, or else this.
	crowded error
	stop    func()
}

// startPoll begins the wait that the request asks for, which also ends with until.
func (x *request) startPoll(until context.Context) (p poll, err error) {
	if p.wait, err = x.seconds("timeout", defaultWait); err != nil {
		return p, err
	}
	if p.wait = min(p.wait, longestWait); p.wait > 0 {
		if p.crowded = x.tenant.startWaiting(); p.crowded != nil {
			p.wait = 0
		}
	}
	ctx, cancel := context.WithCancelCause(x.r.Context())
	stopKey := x.admin.Keys.Watch(x.call.Grant, cancel)
	stopUntil := context.AfterFunc(until, func() {
		if x.serving.Err() != nil {
			cancel(fault.New(fault.Unavailable, "the node is shutting down; try again"))
		}
		cancel(context.Cause(until))
	})
	placed := p.wait > 0
	p.ctx, p.stop = ctx, func() {
		if placed {
			x.tenant.stopWaiting()
		}
		stopKey()
		stopUntil()
		cancel(nil)
	}
	return p, nil
}

// startReading is startPoll for messages or events.
func (x *request) startReading() (poll, error) {
	until, err := x.tenant.readable()
	if err != nil {
		return poll{}, err
	}
	return x.startPoll(until)
}

// nothingCame answers a poll that has ended empty.
func (x *request) nothingCame(p poll) error {
	if p.crowded != nil {
		return p.crowded
	}
	return x.nothing()
}
