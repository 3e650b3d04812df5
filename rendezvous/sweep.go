package rendezvous

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/relay"
)

const (
	// Reservation is how long a name waits for a listener that vanished.
	Reservation = relay.ResumePeriod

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
			err = s.sweep(s.ctx)
		case <-prune.C:
			err = s.Directory.Note(s.ctx, pruneDepartures)
		}
		if err != nil {
			s.Log.Debug("cannot tidy the listeners", "error", err)
		}
	}
}

// verdict returns what should become of a listener's record, or nil.
func (s *Service) verdict(l *Listener) func(*Listener) (keep bool) {
	switch {
	case !l.Lost.IsZero():
		if s.absences.length(l) > Reservation {
			return func(*Listener) bool { return false }
		}
	case l.Node == s.Node && s.registration(l.Registration) == nil, l.Node != s.Node && !s.Cluster.Alive(l.Node):
		return markLost
	}
	return nil
}

// sweep marks the listeners of stopped nodes as lost, and ends old reservations.
func (s *Service) sweep(ctx context.Context) error {
	var due []string
	listeners := listenerTable.All(s.Directory.State(), "")
	s.absences.note(listeners)
	for key, listener := range listeners {
		if s.verdict(listener) != nil {
			due = append(due, key)
		}
	}
	if len(due) == 0 {
		return nil
	}
	return s.Directory.Note(ctx, func(tx *directory.Tx) error {
		for _, key := range due {
			listener := listenerTable.Get(&tx.State, key)
			if listener == nil {
				continue
			}
			if change := s.verdict(listener); change != nil {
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
