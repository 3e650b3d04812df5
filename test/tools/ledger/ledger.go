// Package ledger writes down what clients were told about each message while their
// nodes fail, and finds the promises that were broken.
package ledger

import (
	"fmt"
	"sync"
)

// Ledger follows messages, each with a name of its own, that must reach every outlet.
// It is safe for concurrent use.
type Ledger struct {
	outlets []string

	mu                      sync.Mutex
	attempted, acknowledged map[string]bool
	delivered, completed    map[arrival]bool
	broken                  []string
}

type arrival struct{ outlet, message string }

// New returns an empty ledger.
func New(outlets ...string) *Ledger {
	return &Ledger{
		outlets: outlets, attempted: map[string]bool{}, acknowledged: map[string]bool{},
		delivered: map[arrival]bool{}, completed: map[arrival]bool{},
	}
}

// Send notes a message, and whether send says that it was acknowledged.
func (l *Ledger) Send(message string, send func() bool) bool {
	l.locked(func() { l.attempted[message] = true })
	acknowledged := send()
	if acknowledged {
		l.locked(func() { l.acknowledged[message] = true })
	}
	return acknowledged
}

// Receive notes a delivery, and whether complete says that its end was acknowledged.
func (l *Ledger) Receive(outlet, message string, complete func() bool) {
	a := arrival{outlet, message}
	l.locked(func() {
		if l.delivered[a] = true; !l.attempted[message] {
			l.broken = append(l.broken, fmt.Sprintf("%s invented %.60q", outlet, message))
		}
	})
	if complete() {
		l.locked(func() {
			if l.completed[a] {
				l.broken = append(l.broken, fmt.Sprintf("%s returned %.60q after it was completed", outlet, message))
			}
			l.completed[a] = true
		})
	}
}

// Progress is the lesser of the acknowledged sends and the completions.
func (l *Ledger) Progress() (count int) {
	l.locked(func() { count = min(len(l.acknowledged), len(l.completed)) })
	return count
}

// Broken returns each broken promise. The outlets must have been drained.
func (l *Ledger) Broken() (broken []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	broken = append(broken, l.broken...)
	for message := range l.attempted {
		var missing []string
		for _, outlet := range l.outlets {
			if !l.delivered[arrival{outlet, message}] {
				missing = append(missing, outlet)
			}
		}
		// One that was not acknowledged may have been stored, but not in part.
		if len(missing) > 0 && (l.acknowledged[message] || len(missing) < len(l.outlets)) {
			broken = append(broken, fmt.Sprintf("%.60q (acknowledged: %t) never reached %v", message, l.acknowledged[message], missing))
		}
	}
	return broken
}

func (l *Ledger) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}
