package broker

import (
	"context"
	"math"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// Selection chooses among the messages that a source has when a job begins,
// oldest first. The zero Selection is all of them.
type Selection struct {
	Limit  int       // 0: no limit
	Before time.Time // enqueued before; zero: whenever
	// ReadyOnly leaves locked, deferred, delayed and scheduled messages.
	ReadyOnly bool
	Session   *string // nil: in any session, or none
}

func (x *Selection) includes(e *entry) bool {
	ready := e.lock == 0 && e.state == message.Active && e.extra().notBefore == 0
	if x.Session != nil && (e.session == nil || e.session.id != *x.Session) {
		return false
	}
	return (ready || !x.ReadyOnly) && (x.Before.IsZero() || timeOf(e.enqueuedAt).Before(x.Before))
}

// Purge deletes messages and returns how many. It works in slices, each of which
// is one commit, so after an error some may be gone.
func (s *Source) Purge(ctx context.Context, selection Selection) (int, error) {
	return s.sweep(ctx, selection, func(e *entry) bool {
		s.withdraw(e)
		s.remove(e)
		return true
	})
}

// Resubmit moves dead letters to the end of their entity's main queue, as Purge
// deletes messages. Each gets a new number, a new life and no deliveries, and
// loses its dead-letter reason. It leaves those that are locked or damaged, that
// lack the session id that the entity requires, or that a buffer has no room for.
func (s *Source) Resubmit(ctx context.Context, selection Selection) (int, error) {
	if s.part == Main {
		return 0, fault.New(fault.NotAllowed, "only dead letters can be resubmitted; use %s%s", s, DeadLetters.Suffix())
	}
	entity, main := s.entity, s.entity.Source(Main)
	return s.sweep(ctx, selection, func(e *entry) bool {
		if e.lock != 0 || e.reason == damaged || e.session == nil && main.RequiresSession() || entity.volatile() && main.all.Len() >= entity.settings.Load().Capacity {
			return false
		}
		s.withdraw(e)
		e.deliveries, e.hops, e.reason = 0, 0, resubmitted
		s.requeue(e)
		return true
	})
}

// sweep offers the selected entries to act, and counts those that it takes.
func (s *Source) sweep(ctx context.Context, selection Selection, act func(*entry) bool) (count int, _ error) {
	if selection.Limit <= 0 {
		selection.Limit = math.MaxInt
	}
	next, last := int64(0), int64(math.MaxInt64)
	for entries := make([]*entry, slice); len(entries) == slice && count < selection.Limit; {
		err := s.entity.apply(ctx, func() error {
			s.entity.touch()
			entries, last = entries[:0], min(last, s.entity.lastSequence)
			for e := range s.all.from(next) {
				if len(entries) == slice || e.sequence > last {
					break
				}
				entries, next = append(entries, e), e.sequence+1
			}
			for _, e := range entries {
				if count < selection.Limit && selection.includes(e) && act(e) {
					count++
				}
			}
			return nil
		})
		if err != nil {
			return count, err
		}
	}
	return count, nil
}
