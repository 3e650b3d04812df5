package broker

import (
	"context"
	"errors"
	"time"

	"example.com/halfway/internal/fault"
)

const (
	firstReceiverGrace = time.Minute
	nextPollGrace      = 10 * time.Second
	// accessPrecision is how stale the stored time of access may be.
	accessPrecision = time.Minute
)

// touch notes that e has been used.
func (e *Entity) touch() {
	e.idleSince = e.b.now
	e.noteAccess()
	if e.topic != nil {
		e.topic.touch()
	}
}

func (e *Entity) noteAccess() {
	if e.accessedAt = e.b.now; e.accessedAt-e.savedAccess > accessPrecision.Milliseconds() {
		e.saveCounter()
	}
}

// attach counts receivers that come or go. While there is one, e is not idle.
func (e *Entity) attach(change int) {
	e.touch()
	for ; e != nil; e = e.topic {
		if e.attached += change; e.attached == 0 {
			e.arm(e.idleDeadline())
		}
	}
}

// idleDeadline returns when e is deleted unless it is used first, or 0.
func (e *Entity) idleDeadline() int64 {
	settings := e.settings.Load()
	switch {
	case e.attached > 0 || e.retiring:
		return 0
	case settings.Transient && e.grace > 0 && e.Source(Main).locked > 0:
		return e.b.now + e.grace.Milliseconds()
	case settings.Transient:
		return e.idleSince + e.grace.Milliseconds()
	case settings.AutoDelete == 0:
		return 0
	case e.Source(Main).scheduled > 0 && !e.volatile():
		return e.b.now + settings.AutoDelete.Milliseconds()
	default:
		return e.idleSince + settings.AutoDelete.Milliseconds()
	}
}

func (e *Entity) idle() bool {
	at := e.idleDeadline()
	return at != 0 && at <= e.b.now
}

func (e *Entity) retire() {
	err := e.deleteIf(context.Background(), func() bool {
		e.retiring = false
		e.arm(e.idleDeadline())
		return e.idle()
	})
	switch {
	case err == nil:
		e.b.config.Logger.Info("deleted an idle entity", "kind", e.kind, "path", e.path)
	case !errors.Is(err, errStillWanted) && !errors.Is(err, fault.NotFound) && e.b.Err() == nil:
		e.b.config.Logger.Warn("cannot release the name of an idle entity", "path", e.path, "error", err)
	}
}
