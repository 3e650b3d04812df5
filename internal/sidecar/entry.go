package sidecar

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/status"
	"example.com/halfway/internal/wait"
)

const (
	firstRetry = 2 * time.Millisecond
	lastRetry  = 10 * time.Second
	// handover is how long a clash may be just a predecessor letting go.
	handover = 2 * time.Second
)

// entry keeps one Spec running on one session.
type entry struct {
	spec    Spec
	session *agent.Session
	notify  func(Event)
	// quietUntil is when clashes start to count as failures.
	quietUntil time.Time
	retry      chan struct{} // holds one token

	// wanted ends when the entry is to drain, and patient when that is to be cut short.
	wanted, patient context.Context
	retire, cut     context.CancelFunc

	mu           sync.Mutex
	instance     Instance // or nil
	failure      string
	drainTimeout time.Duration
	deadline     *time.Timer
}

func newEntry(spec Spec, session *agent.Session, notify func(Event)) *entry {
	e := &entry{spec: spec, session: session, notify: notify, retry: make(chan struct{}, 1), drainTimeout: spec.DrainTimeout}
	e.patient, e.cut = context.WithCancel(context.Background())
	e.wanted, e.retire = context.WithCancel(e.patient)
	return e
}

// run returns once the entry has been retired and has drained. It calls tried after
// the first attempt, and announces nothing before announce is closed.
func (e *entry) run(tried func(), announce <-chan struct{}) {
	defer e.cut()
	defer tried()
	for delay := firstRetry; e.wanted.Err() == nil; delay = min(2*delay, lastRetry) {
		instance, err := e.spec.Start(e.wanted, e.session)
		if err == nil {
			e.set(instance, "")
			tried()
			err = e.serve(instance, announce)
			e.set(nil, "")
		}
		if e.session.Context().Err() != nil {
			<-e.wanted.Done() // the refusal is the whole sidecar's
		}
		if e.wanted.Err() != nil {
			return
		}
		if fault.CodeOf(err) != fault.Conflict || time.Now().After(e.quietUntil) {
			if failure := withoutDashes(err); e.set(nil, failure) {
				e.notify(Event{Name: Failed, ID: e.spec.ID, Error: failure})
			}
			delay = max(delay, time.Second)
		}
		tried()
		select {
		case <-time.After(delay/2 + rand.N(delay/2)):
		case <-e.retry:
		case <-e.wanted.Done():
		}
	}
}

func (e *entry) serve(instance Instance, announce <-chan struct{}) error {
	ctx, cancel := context.WithCancel(e.wanted)
	var announcing sync.WaitGroup
	defer announcing.Wait()
	defer cancel()
	announcing.Go(func() {
		select {
		case <-announce:
			instance.Announce(ctx)
		case <-ctx.Done():
		}
	})
	select {
	case <-e.wanted.Done():
		instance.Shutdown(e.patient)
		return nil
	case <-instance.Done():
		err := instance.Err()
		cancel()
		instance.Shutdown(ctx)
		return err
	}
}

// set reports whether the failure is news.
func (e *entry) set(instance Instance, failure string) (changed bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	changed = failure != e.failure
	e.instance, e.failure = instance, failure
	return changed
}

// keep is for an entry that a reload left as it was. If it has failed, it tries again now.
func (e *entry) keep(spec Spec) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.drainTimeout = spec.DrainTimeout
	wait.Nudge(e.retry)
}

// drain retires the entry, and resets what is still open after its drain timeout.
func (e *entry) drain() {
	e.retire()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.deadline == nil {
		e.deadline = time.AfterFunc(e.drainTimeout, e.cut)
		context.AfterFunc(e.patient, func() { e.deadline.Stop() })
	}
}

// status also reports whether the entry has started.
func (e *entry) status() (_ status.Entry, started bool) {
	e.mu.Lock()
	instance, failure := e.instance, e.failure
	e.mu.Unlock()
	s := status.Entry{Kind: e.spec.Kind, Path: e.spec.Path, Address: e.spec.Address, State: status.Starting}.With(agent.Status{})
	if instance != nil {
		s = instance.Status()
	} else if failure != "" {
		s.State, s.Error = status.Failed, failure
	}
	if e.wanted.Err() != nil {
		s.State, s.Error = status.Draining, ""
	}
	return s, instance != nil
}
