package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// errBufferFull marks the refusal that Send waits out.
var errBufferFull = errors.New("receive from it, or raise its capacity")

// Send enqueues all of the messages or none, and returns their sequence numbers
// once they are on disk. A duplicate is dropped and has the number 0; that of a
// scheduled message is good until it is enqueued. If a buffer is full, Send
// waits for room until ctx ends, and then returns fault.Quota.
//
// The messages are copied, and are not changed, but see message.Message.Room.
func (e *Entity) Send(ctx context.Context, messages ...*message.Message) ([]int64, error) {
	p, err := e.pack(messages)
	if err != nil {
		return nil, err
	}
	defer p.free()
	sequences := make([]int64, len(messages))
	for {
		done := make(chan error, 1)
		waiting := false
		err := e.stage(func(err error) { done <- err }, func() error {
			err := p.post(sequences)
			if waiting = errors.Is(err, errBufferFull); waiting {
				e.waitingSenders = append(e.waitingSenders, done)
			}
			return err
		})
		switch {
		case waiting && await(ctx, done) == nil:
		case waiting:
			e.stopWaiting(done)
			return nil, err
		case err != nil:
			return nil, err
		case e.volatile(): // ctx may have been meant for the wait alone
			return sequences, <-done
		default:
			return sequences, await(ctx, done)
		}
	}
}

// SendAsync is Send without the wait: it calls done, which may be nil, once the
// messages are on disk. Calls take effect, and are answered, in their order. The
// messages and their bytes may be reused as soon as it returns.
func (e *Entity) SendAsync(done func(error), messages ...*message.Message) error {
	p, err := e.pack(messages)
	if err != nil {
		return err
	}
	defer p.free()
	return e.stage(done, func() error { return p.post(nil) })
}

// CheckSend returns the error with which e now refuses every send, or nil.
func (e *Entity) CheckSend() error { return e.stage(nil, e.checkSend) }

func (e *Entity) checkSend() error {
	switch {
	case e.deleted:
		return errNoEntity(e.path)
	case e.outOfService != nil:
		return e.outOfService
	case e.kind == Subscription:
		return fault.New(fault.NotAllowed, "%s is a subscription; send to its topic", e.path)
	case !e.settings.Load().Status.takesSends():
		return fault.New(fault.Disabled, "%s %s is disabled for sending; set its status to Active", e.kind, e.path)
	}
	return nil
}

func (e *Entity) wakeSenders() {
	for _, sender := range e.waitingSenders {
		sender <- nil
	}
	e.waitingSenders = nil
}

func (e *Entity) stopWaiting(sender chan error) {
	e.b.mu.Lock()
	defer e.b.mu.Unlock()
	e.waitingSenders = slices.DeleteFunc(e.waitingSenders, func(c chan error) bool { return c == sender })
}

// demand is what a send needs room for.
type demand struct {
	messages       int
	bytes          int64 // in the entity
	namespaceBytes int64
}

// checkRoom says whether e can take more.
func (e *Entity) checkRoom(d demand) error {
	b, settings := e.b, e.root().settings.Load()
	switch limits := &b.config.Limits; {
	case e.volatile() && d.messages > settings.Capacity:
		return fault.New(fault.TooLarge, "buffer %s holds at most %d messages; send fewer at once, or raise its capacity", e.path, settings.Capacity)
	case e.volatile() && e.Source(Main).all.Len()+d.messages > settings.Capacity:
		return fault.New(fault.Quota, "buffer %s holds at most %d messages; %w", e.path, settings.Capacity, errBufferFull)
	case e.root().charged+d.bytes > settings.MaxBytes:
		return fault.New(fault.Quota, "%s has reached its size of %d bytes; receive or purge its messages and dead letters, or raise its size",
			e.root().path, settings.MaxBytes)
	case e.volatile() && b.usage.BufferedBytes+d.namespaceBytes > limits.BufferedBytes:
		return fault.New(fault.Quota, "the namespace's buffers hold their limit of %d bytes; receive from them, or use a queue", limits.BufferedBytes)
	case !e.volatile() && limits.StorageBytes > 0 && b.usage.StorageBytes+d.namespaceBytes > limits.StorageBytes:
		return fault.New(fault.Quota, "the namespace holds its limit of %d bytes; receive or purge messages", limits.StorageBytes)
	}
	return nil
}

// checkStore says whether the store can take that many new bytes of e's now.
func (e *Entity) checkStore(bytes int64) error {
	switch b := e.b; {
	case e.volatile():
		return nil
	case b.congested():
		return errCongested()
	default:
		return b.config.Store.Room(b.pending + bytes)
	}
}

// admit says whether p can be enqueued, given all that its operation demands.
func (p *parcel) admit(d demand) error {
	if err := cmp.Or(p.to.checkSend(), p.to.checkRoom(d)); err != nil || p.transfer {
		return err
	}
	return p.to.checkStore(d.namespaceBytes)
}

// post admits and enqueues p.
func (p *parcel) post(sequences []int64) error {
	err := p.admit(demand{len(p.letters), p.bytes, p.bytes})
	if err == nil {
		p.enqueue(sequences)
	}
	return err
}

// enqueue makes p's entries, and notes their numbers unless sequences is nil.
func (p *parcel) enqueue(sequences []int64) {
	e := p.to
	if e.noteAccess(); !e.volatile() {
		e.touch()
	}
	for i := range p.letters {
		l := &p.letters[i]
		if l.id != (digest{}) && e.repeats(l.id) {
			e.counters.Duplicates++
			continue
		}
		e.counters.Sent++
		if l.reserved == 0 || l.scheduledAt == 0 {
			e.lastSequence++
		}
		if sequences != nil {
			sequences[i] = e.lastSequence
		}
		if e.kind == Topic && l.scheduledAt == 0 {
			e.publish(l)
			continue
		}
		entry := e.newEntry(l, l.terms, e.keep(l.frame))
		if l.scheduledAt != 0 {
			entry.state = message.Scheduled
			entry.setNotBefore(l.scheduledAt)
			entry.sequence, entry.origin = cmp.Or(l.reserved, entry.sequence), cmp.Or(l.reserved, entry.origin)
		}
		e.Source(Main).add(entry)
	}
}

// newEntry returns an entry with e's last sequence number.
func (e *Entity) newEntry(l *letter, t terms, body ref) entry {
	settings, now := e.settings.Load(), e.b.now
	entry := entry{
		sequence: e.lastSequence, origin: cmp.Or(l.origin, e.root().lastSequence), enqueuedAt: now, body: body, hops: l.hops,
	}
	ttl := earliest(t.ttl, earliest(settings.TTL.Milliseconds(), e.root().settings.Load().TTL.Milliseconds()))
	if ttl != 0 {
		entry.expiresAt = now + ttl
	}
	if settings.Sessions && !t.session.IsNull() {
		entry.session = e.Source(Main).session(t.session.String())
	}
	entry.setExtra(extras{deadLetterSource: l.deadLetterSource})
	return entry
}

// CancelScheduled deletes scheduled messages by the numbers that Send returned.
// If one is not waiting, it deletes none and returns fault.MessageNotFound.
func (e *Entity) CancelScheduled(ctx context.Context, sequences ...int64) error {
	return e.apply(ctx, e.cancellation(sequences).run)
}

func (e *Entity) cancellation(sequences []int64) change {
	s := e.Source(Main)
	check := func() error {
		for _, sequence := range sequences {
			if entry := s.all.get(sequence); entry == nil || entry.state != message.Scheduled {
				return fault.New(fault.MessageNotFound, "%s has no scheduled message %d; it may have been enqueued or cancelled already", e.path, sequence)
			}
		}
		return nil
	}
	return change{check, func() {
		e.touch()
		for _, sequence := range sequences {
			if entry := s.all.get(sequence); entry != nil { // else it was named twice
				s.withdraw(entry)
				s.remove(entry)
			}
		}
	}}
}
