package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/relay"
)

const (
	// Reservation is how long a name waits for a listener that vanished.
	Reservation = relay.ResumePeriod

	// maxReserved bounds such listeners in a namespace. No node's budget counts them.
	maxReserved = 100_000
	// Departures are remembered this long, and so many in a namespace.
	departureLife = 30 * 24 * time.Hour
	maxDepartures = 10_000

	sweepInterval = 2 * time.Second
	pruneInterval = 5 * time.Minute
)

func (s *Service) sweepRegularly() {
	sweep, prune := time.NewTicker(sweepInterval), time.NewTicker(pruneInterval)
	defer sweep.Stop()
	defer prune.Stop()
	for {
		var err error
		select {
		case <-s.ctx.Done():
			return
		case <-sweep.C:
			if err = s.sweep(s.ctx); s.departed.Load() >= maxDepartures {
				err = errors.Join(err, s.prune())
			}
		case <-prune.C:
			err = s.prune()
		}
		if err != nil {
			s.Log.Debug("cannot tidy the listeners", "error", err)
		}
	}
}

// prune forgets old departures, and the meters of deleted namespaces.
func (s *Service) prune() error {
	s.departed.Store(0)
	s.mu.Lock()
	maps.DeleteFunc(s.meters, func(namespace string, _ *atomic.Int64) bool { return s.Keys.Namespace(namespace) == nil })
	s.mu.Unlock()
	return s.Directory.Note(s.ctx, pruneDepartures)
}

// verdict returns what should become of a listener's record, or nil.
func (s *Service) verdict(l *Listener, surplus bool) func(*Listener) (keep bool) {
	switch {
	case !l.Lost.IsZero():
		if surplus || s.absences.length(l) > Reservation {
			return func(*Listener) bool { return false }
		}
	case l.Node == s.Node && s.registration(l.Registration) == nil, l.Node != s.Node && !s.Cluster.Alive(l.Node):
		return markLost
	}
	return nil
}

// sweep marks the listeners of stopped nodes as lost, and ends old reservations.
func (s *Service) sweep(ctx context.Context) error {
	due, reserved := map[string]bool{}, map[string]int{} // whether each is past maxReserved
	listeners := listenerTable.All(s.Directory.State(), "")
	s.absences.note(listeners)
	for key, listener := range listeners {
		namespace, _, _ := strings.Cut(key, "/")
		if !listener.Lost.IsZero() {
			reserved[namespace]++
		}
		if surplus := reserved[namespace] > maxReserved; s.verdict(listener, surplus) != nil {
			due[key] = surplus
		}
	}
	if len(due) == 0 {
		return nil
	}
	return s.Directory.Note(ctx, func(tx *directory.Tx) error {
		for key, surplus := range due {
			listener := listenerTable.Get(&tx.State, key)
			if listener == nil {
				continue
			}
			if change := s.verdict(listener, surplus); change != nil {
				if err := changeListener(tx, key, listener.Registration, change); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func pruneDepartures(tx *directory.Tx) error {
	type aged struct {
		key string
		age time.Duration
	}
	byNamespace := map[string][]aged{}
	for key, departure := range departureTable.All(&tx.State, "") {
		namespace, _, _ := strings.Cut(key, "/")
		byNamespace[namespace] = append(byNamespace[namespace], aged{key, time.Since(departure.LastSeen)})
	}
	for _, departures := range byNamespace {
		slices.SortFunc(departures, func(a, b aged) int { return cmp.Compare(a.age, b.age) })
		for i, departure := range departures {
			if i >= maxDepartures || departure.age > departureLife {
				departureTable.Delete(tx, departure.key)
			}
		}
	}
	return nil
}
