package broker

import (
	"context"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// Outcome is what becomes of a locked message.
type Outcome uint8

// The outcomes.
const (
	// Complete deletes the message.
	Complete Outcome = iota
	// Abandon counts a failed delivery. The message returns to its place, or to
	// the deferred ones if it was one of them, or is dead-lettered.
	Abandon
	// Release is Abandon for a message that nobody looked at: nothing is counted.
	Release
	// Defer keeps the message for ReceiveDeferred.
	Defer
	// DeadLetter moves the message to the dead-letter queue.
	DeadLetter
)

// Settlement ends a lock.
type Settlement struct {
	Token   Token
	Outcome Outcome
	// Properties are set in the message, unless it is completed.
	Properties message.Properties
	// Delay keeps an abandoned message from receivers for a time, during which
	// later messages pass it, also in a session.
	Delay time.Duration
	// Reason and Description become properties of a dead letter, unless empty.
	Reason, Description string
}

// Settle applies all of the settlements or none, and returns once that is on
// disk. A lock that is gone gives fault.LockLost, or in a source with sessions
// fault.SessionLockLost if its session is no longer held.
func (s *Source) Settle(ctx context.Context, settlements ...Settlement) error {
	return s.entity.apply(ctx, func() error { return s.settleAll(settlements) })
}

// SettleAsync is Settle without the wait, as SendAsync is to Send.
func (s *Source) SettleAsync(done func(error), settlements ...Settlement) error {
	return s.entity.stage(done, func() error { return s.settleAll(settlements) })
}

// verdict is a settlement that has been checked.
type verdict struct {
	source  *Source
	entry   *entry
	secret  uint64
	outcome Outcome
	delay   time.Duration
	patch   []byte
}

func (s *Source) settleAll(settlements []Settlement) error {
	var room [8]verdict
	verdicts := room[:0]
	if len(settlements) > len(room) {
		verdicts = make([]verdict, 0, len(settlements))
	}
	for i := range settlements {
		v, err := s.judge(&settlements[i])
		if err != nil {
			return err
		}
		verdicts = append(verdicts, v)
	}
	for i := range verdicts {
		verdicts[i].apply()
	}
	return nil
}

func (s *Source) lockedBy(token Token) (*entry, error) {
	e := s.all.get(token.Sequence())
	switch {
	case e != nil && e.lock != 0 && e.lock == token.secret():
		return e, nil
	case e != nil && s.RequiresSession() && e.session.holder == nil:
		return nil, errSessionLost(e.session.id)
	default:
		// Azure's clients know the first two sentences.
		return nil, fault.New(fault.LockLost,
			"The lock supplied is invalid. Either the lock expired, or the message has already been removed from the queue. Settle sooner, or renew the lock.")
	}
}

// judge checks a settlement and changes nothing.
func (s *Source) judge(x *Settlement) (v verdict, err error) {
	v = verdict{source: s, secret: x.Token.secret(), outcome: x.Outcome, delay: x.Delay}
	if v.entry, err = s.lockedBy(x.Token); err != nil || x.Outcome == Complete {
		return v, err
	}
	switch {
	case x.Outcome > DeadLetter:
		return v, fault.New(fault.Invalid, "%d is not an outcome", x.Outcome)
	case x.Outcome == DeadLetter && s.part != Main:
		return v, fault.New(fault.NotAllowed, "the message is a dead letter already; complete, abandon or resubmit it")
	case x.Delay < 0 || x.Delay > MaxAbandonDelay:
		return v, fault.New(fault.Invalid, "the delay cannot be %v; choose up to %v", x.Delay, MaxAbandonDelay)
	}
	if v.patch, err = s.newPatch(v.entry, x); v.patch != nil {
		err = s.entity.checkPatch(len(v.patch) - int(v.entry.extra().patch.size))
	}
	return v, err
}

// checkPatch lets settlements add to messages a while after sends have stopped, so that
// a full namespace can still be dead-lettered with reasons, but not grow without end.
func (e *Entity) checkPatch(growth int) error {
	b := e.b
	used, limit := b.usage.StorageBytes, b.config.Limits.StorageBytes
	if e.volatile() {
		used, limit = b.usage.BufferedBytes, b.config.Limits.BufferedBytes
	}
	switch {
	case b.congested():
		return errCongested()
	case growth > 0 && limit > 0 && used+int64(growth)-limit > limit/4:
		return fault.New(fault.Quota, "the namespace is a quarter over its limit of %d bytes; settle without a reason or properties, or purge messages", limit)
	}
	return nil
}

// newPatch returns e's patch with the changes of x, or nil if there are none.
func (s *Source) newPatch(e *entry, x *Settlement) ([]byte, error) {
	old, dead := s.patches[e], x.Outcome == DeadLetter
	if len(x.Properties) == 0 && (!dead || old == nil && x.Reason == "" && x.Description == "") {
		return nil, nil
	}
	if x.Properties.Size()+len(x.Reason)+len(x.Description) > MaxHeaderBytes {
		return nil, errHeaderTooLarge()
	}
	var patch message.Message
	if old != nil {
		if err := patch.Decode(old[frameHeader:]); err != nil {
			return nil, err
		}
	}
	if dead {
		resubmitted.mark(&patch.Properties)
	}
	setAll(&patch.Properties, x.Properties)
	if dead && x.Reason != "" {
		patch.Properties.Set(message.DeadLetterReason, message.String(x.Reason))
	}
	if dead && x.Description != "" {
		patch.Properties.Set(message.DeadLetterDescription, message.String(x.Description))
	}
	if patch.Size() > 3*MaxHeaderBytes { // an action's result, and one more settlement's worth
		return nil, errHeaderTooLarge()
	}
	return newFrame(&patch), nil
}

func (v *verdict) apply() {
	s, e, entity := v.source, v.entry, v.source.entity
	if e.lock != v.secret {
		return // the operation named it twice
	}
	entity.touch()
	s.withdraw(e)
	if v.patch != nil {
		entity.repatch(e, v.patch)
	}
	switch v.outcome {
	case Complete:
		entity.counters.Completed++
		s.remove(e)
	case Abandon:
		entity.counters.Abandoned++
		if v.delay > 0 && e.state == message.Active {
			e.setNotBefore(entity.b.now + v.delay.Milliseconds())
		}
		s.retry(e)
	case Release:
		if s.place(e); v.patch != nil {
			s.save(e)
		}
	case Defer:
		s.unlist(e)
		e.state = message.Deferred
		s.relist(e)
	case DeadLetter:
		s.move(e, DeadLetters, noReason)
	}
}

func (e *Entity) repatch(entry *entry, frame []byte) {
	x := entry.extra()
	old := x.patch
	x.patch = e.keep(frame)
	e.retain(x.patch)
	e.release(old)
	e.bytes += int64(x.patch.size) - int64(old.size)
	entry.setExtra(x)
}

// Renew extends all of the locks or none by the lock duration, from now, and
// returns when they end. In a session it renews the session's lock.
func (s *Source) Renew(tokens ...Token) ([]time.Time, error) {
	ends := make([]time.Time, len(tokens))
	err := s.entity.stage(nil, func() error {
		entries := make([]*entry, len(tokens))
		for i, token := range tokens {
			var err error
			if entries[i], err = s.lockedBy(token); err != nil {
				return err
			}
		}
		s.entity.touch()
		for i, e := range entries {
			if session := s.laneOf(e).session; session != nil {
				ends[i] = timeOf(session.holder.renew())
				continue
			}
			until := s.entity.renewed(s.entity.deadlines[e.deadline-1].at)
			s.entity.setDeadline(e, until)
			ends[i] = timeOf(until)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ends, nil
}

// renewed returns the new end of a lock. It always differs from the old one,
// because clients take that as the sign of success.
func (e *Entity) renewed(until int64) int64 {
	return max(e.b.now+e.settings.Load().Lock.Milliseconds(), until+1)
}
