package rendezvous

import (
	"iter"
	"sync"
	"time"
)

// absences times lost listeners from when this node first saw them so. The time in
// their record is by a wall clock, which may be another node's or have been set since.
type absences struct {
	mu    sync.Mutex
	since map[absence]time.Time
}

type absence struct {
	registration string
	lost         int64
}

func absenceOf(l *Listener) absence { return absence{l.Registration, l.Lost.UnixNano()} }

// note takes every listener, and forgets the others.
func (a *absences) note(listeners iter.Seq2[string, *Listener]) {
	a.mu.Lock()
	defer a.mu.Unlock()
	since := map[absence]time.Time{}
	for _, l := range listeners {
		if key := absenceOf(l); !l.Lost.IsZero() {
			if since[key] = a.since[key]; since[key].IsZero() {
				since[key] = time.Now()
			}
		}
	}
	a.since = since
}

func (a *absences) length(l *Listener) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if since, seen := a.since[absenceOf(l)]; seen {
		return time.Since(since)
	}
	return 0
}
