package broker

import (
	"math"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// Forwarding is a receiver of the broker's own. It is handed stored messages
// like any other, and then deletes each and enqueues it at the target in one
// operation, and so in one commit. A topic publishes its scheduled messages by
// forwarding them to itself.

// target returns where s forwards to by its settings.
func (s *Source) target() Forward {
	switch settings := s.entity.settings.Load(); s.part {
	case Main:
		return settings.ForwardTo
	case DeadLetters:
		return settings.ForwardDeadLettersTo
	default:
		return Forward{}
	}
}

func (s *Source) publishesScheduled() bool { return s.entity.kind == Topic && s.part == Main }

func (s *Source) shouldForward() bool {
	return s.publishesScheduled() || !s.target().IsZero() && s.entity.settings.Load().Status.takesReceives()
}

func (s *Source) startForwarding() {
	if s.forwarder == nil {
		s.forwarder = &Receiver{lane: &s.lane, forwards: true, credit: math.MaxInt}
		s.forwarder.feed()
	}
}

func (s *Source) stopForwarding() {
	if s.forwarder != nil {
		s.forwarder.detach()
		s.forwarder = nil
	}
}

// forward runs in the notifier.
func (s *Source) forward(h *handout, deliveries []Delivery) {
	b, target := s.entity.b, s.entity
	if !s.publishesScheduled() {
		b.mu.Lock()
		target = b.entities[s.target().Path.Key()]
		b.mu.Unlock()
	}
	for i, stopped := 0, false; i < len(deliveries) && !stopped; i++ {
		it := &h.items[i]
		p, why := s.repack(target, it, &deliveries[i])
		b.lock()
		switch {
		case b.failed || h.receiver.ended || b.congested():
			s.giveBack(PeekLock, h.items[i:])
			stopped = true
		case p != nil && !b.fitsTransfer(p.bytes):
			s.giveBack(PeekLock, h.items[i:])
			if stopped = true; b.pending == 0 { // it is too large even by itself
				h.receiver.pauseFor(roomRetry)
			}
		case it.stillLocked():
			s.transfer(it.original, p, why)
		}
		b.leave()
		if p != nil {
			p.free()
		}
	}
}

// pauseFor holds messages back from r, whatever its credit.
func (r *Receiver) pauseFor(wait time.Duration) {
	r.paused = true
	time.AfterFunc(wait, func() { r.change(func() { r.paused = false }) })
}

// fitsTransfer lets forwarding go on, a little at a time, on a disk that takes no sends.
func (b *Broker) fitsTransfer(bytes int64) bool {
	return b.pending+bytes <= store.SmallBatchSize || b.config.Store.Room(b.pending+bytes) == nil
}

// repack returns the parcel that takes a message to target, or why there is none.
func (s *Source) repack(target *Entity, it *item, d *Delivery) (*parcel, reason) {
	switch {
	case it.reason == damaged:
		return nil, damaged
	case target == nil || target.kind != Queue && target.kind != Topic:
		return nil, targetMissing
	case it.hops >= MaxHops && !s.publishesScheduled():
		return nil, tooManyHops
	}
	p := target.newParcel()
	p.transfer, p.due = true, s.publishesScheduled()
	if err := p.add(&d.Message); err != nil {
		p.free()
		return nil, reasonFor(err)
	}
	l := &p.letters[0]
	l.hops, l.deadLetterSource = it.hops, d.DeadLetterSource
	if p.due {
		l.id = digest{} // it was counted when it was scheduled
		return p, noReason
	}
	l.origin = it.origin
	if l.hops++; s.part == DeadLetters {
		l.deadLetterSource = s.entity.path.String()
	}
	return p, noReason
}

// transfer enqueues p in place of the locked entry e, or dead-letters e.
func (s *Source) transfer(e *entry, p *parcel, why reason) {
	s.withdraw(e)
	switch {
	case p != nil && p.due:
		s.entity.counters.Sent--
		p.enqueue(nil)
	case p != nil:
		if why = reasonFor(p.post(nil)); why == noReason {
			s.entity.counters.Forwarded++
		}
	}
	switch {
	case why == noReason:
		s.remove(e)
	case why == tooManyHops && s.part == Main:
		s.move(e, DeadLetters, why)
	default:
		s.move(e, TransferDeadLetters, why)
	}
}

func reasonFor(err error) reason {
	if err == nil {
		return noReason
	}
	switch fault.CodeOf(err) {
	case fault.NotFound:
		return targetMissing
	case fault.Disabled:
		return targetDisabled
	case fault.Quota:
		return targetFull
	case fault.NotAllowed:
		return noSession
	default:
		return targetRefused
	}
}
