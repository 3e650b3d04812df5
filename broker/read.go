package broker

import (
	"context"
	"slices"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// Receive returns up to limit messages as soon as there is one, or none after
// wait, which may be 0. If ctx ends first, no message is taken.
func (s *Source) Receive(ctx context.Context, mode Mode, limit int, wait time.Duration) ([]Delivery, error) {
	return poll(ctx, &Receiver{lane: &s.lane, mode: mode, credit: limit}, wait)
}

// ReceiveLocked is Receive in PeekLock mode, with a lock duration of the
// caller's choice. A renewal is still by the entity's.
func (s *Source) ReceiveLocked(ctx context.Context, lock time.Duration, limit int, wait time.Duration) ([]Delivery, error) {
	var problem error
	if withinLock(&problem, lock); problem != nil {
		return nil, problem
	}
	return poll(ctx, &Receiver{lane: &s.lane, lock: lock, credit: limit}, wait)
}

func poll(ctx context.Context, r *Receiver, wait time.Duration) ([]Delivery, error) {
	if r.credit < 1 {
		return nil, fault.New(fault.Invalid, "cannot receive %d messages; ask for at least one", r.credit)
	}
	// Whoever sets r.closed first decides: Deliver, Ended, the drain or ctx.
	var deliveries []Delivery
	result := make(chan error, 1)
	finish := func(got []Delivery, err error) bool {
		first := r.closed.CompareAndSwap(false, true)
		if first {
			deliveries = keepDeliveries(got)
			result <- err
		}
		return first
	}
	r.polls = true
	r.handler = Handler{
		Deliver: func(got []Delivery) bool { return ctx.Err() == nil && finish(got, nil) },
		Ended:   func(err error) { finish(nil, err) },
	}
	if err := r.open(); err != nil {
		return nil, err
	}
	defer r.Close()
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for cancelled := ctx.Done(); ; {
		select {
		case err := <-result:
			return deliveries, err
		case <-timer.C:
			r.Drain(func(int) { finish(nil, nil) })
		case <-cancelled:
			finish(nil, context.Cause(ctx))
			cancelled = nil
		}
	}
}

// read hands out the entries that choose returns, and waits for them.
func (s *Source) read(ctx context.Context, mode Mode, choose func() ([]*entry, error)) ([]Delivery, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	var deliveries []Delivery
	done := make(chan error, 1)
	err := s.entity.stage(nil, func() error {
		if s.entity.b.loading >= 4*loadingBytes {
			return fault.New(fault.Busy, "too many large messages are being read at once; try again")
		}
		entries, err := choose()
		if err != nil {
			return err
		}
		s.entity.touch()
		h := s.newHandout(mode)
		h.read = func(got []Delivery, err error) {
			deliveries = keepDeliveries(got)
			done <- err
		}
		for _, e := range entries {
			h.take(e)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = <-done // not abandoned for ctx, which could lose what was taken
	return deliveries, err
}

// Peek returns messages in any state and any session, from a sequence number
// on, and takes none. It stops at limit, at MaxRead, or after about 4 MiB.
func (s *Source) Peek(ctx context.Context, from int64, limit int) ([]Delivery, error) {
	return s.peek(ctx, from, limit, func() *run { return &s.all })
}

// PeekSession is Peek within one session, which need not be held.
func (s *Source) PeekSession(ctx context.Context, id string, from int64, limit int) ([]Delivery, error) {
	return s.peek(ctx, from, limit, func() *run {
		if session := s.sessions[id]; session != nil {
			return &session.all
		}
		return &run{}
	})
}

func (s *Source) peek(ctx context.Context, from int64, limit int, among func() *run) ([]Delivery, error) {
	return s.read(ctx, browse, func() (entries []*entry, _ error) {
		var bytes int64
		for e := range among().from(from) {
			if len(entries) >= min(limit, MaxRead) || bytes >= handoutBytes {
				break
			}
			entries, bytes = append(entries, e), bytes+e.size()
		}
		return entries, nil
	})
}

// ReceiveDeferred takes deferred messages by number. If one is not deferred, is
// locked or has expired, it takes none and returns fault.MessageNotFound.
func (s *Source) ReceiveDeferred(ctx context.Context, mode Mode, sequences ...int64) ([]Delivery, error) {
	return s.receiveDeferred(ctx, nil, mode, sequences)
}

func (s *Source) receiveDeferred(ctx context.Context, holder *Session, mode Mode, sequences []int64) ([]Delivery, error) {
	if len(sequences) > MaxRead {
		return nil, fault.New(fault.Invalid, "cannot receive more than %d deferred messages at once; ask for fewer", MaxRead)
	}
	return s.read(ctx, mode, func() (entries []*entry, _ error) {
		if err := s.checkTake(holder); err != nil {
			return nil, err
		}
		var bytes int64
		for _, sequence := range sequences {
			e := s.findDeferred(holder, sequence)
			if e == nil {
				return nil, fault.New(fault.MessageNotFound, "%s has no deferred message %d; it may be locked, settled or expired", s, sequence)
			}
			if !slices.Contains(entries, e) {
				entries, bytes = append(entries, e), bytes+e.size()
			}
		}
		if bytes > 2*MaxMessageBytes {
			return nil, fault.New(fault.TooLarge, "those messages have %d bytes together; ask for fewer", bytes)
		}
		return entries, nil
	})
}

// findDeferred also disposes of a deferred message that has expired.
func (s *Source) findDeferred(holder *Session, sequence int64) *entry {
	e := s.all.get(sequence)
	if e == nil || e.state != message.Deferred || e.lock != 0 || holder != nil && e.session != holder.session {
		return nil
	}
	if s.expired(e) {
		s.withdraw(e)
		s.expire(e)
		return nil
	}
	return e
}
