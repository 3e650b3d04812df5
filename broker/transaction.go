package broker

import (
	"context"
	"slices"
	"sync"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// Transaction collects sends, settlements and other changes, on any entities of its
// broker, for one commit. Until then it changes nothing: the locks that it will settle can
// still run out, which makes it fail. It must be committed or rolled back.
type Transaction struct {
	b *Broker

	mu          sync.Mutex // guards the rest; taken before Broker.mu
	sends       []plannedSend
	settlements []plannedSettlement
	changes     []change
	operations  int
	bytes       int64
	finished    bool
}

type plannedSend struct {
	to       *Entity
	messages []*message.Message
	reserved []int64 // nil, or a sequence number for each
}

// change is an operation in two parts, both of which run under Broker.mu.
type change struct {
	check func() error // changes nothing
	apply func()
}

func (c change) run() error {
	err := c.check()
	if err == nil {
		c.apply()
	}
	return err
}

type plannedSettlement struct {
	source     *Source
	settlement Settlement
}

// Begin starts a transaction.
func (b *Broker) Begin() *Transaction { return &Transaction{b: b} }

// Send adds a send. It copies the messages, and refuses what could not be sent
// now, without spoiling the transaction.
func (t *Transaction) Send(to *Entity, messages ...*message.Message) error {
	return t.send(to, messages, nil)
}

// Schedule is Send, and returns the numbers by which the scheduled messages can be
// cancelled after the commit. A rollback leaves them unused.
func (t *Transaction) Schedule(to *Entity, messages ...*message.Message) ([]int64, error) {
	reserved := make([]int64, len(messages))
	err := t.send(to, messages, reserved)
	return slices.Clone(reserved), err
}

func (t *Transaction) send(to *Entity, messages []*message.Message, reserved []int64) error {
	p, err := to.pack(messages)
	if err != nil {
		return err
	}
	defer p.free()
	send := plannedSend{to: to, reserved: reserved}
	for i := range p.letters {
		m, err := decodeCopy(p.letters[i].frame)
		if err != nil {
			return err
		}
		send.messages = append(send.messages, m)
	}
	return t.plan(to, len(messages), p.bytes, func() error {
		if err := p.admit(demand{len(messages), p.bytes, p.bytes}); err != nil {
			return err
		}
		for i := range reserved {
			to.lastSequence++
			reserved[i] = to.lastSequence
			to.saveCounter()
		}
		t.sends = append(t.sends, send)
		return nil
	})
}

func decodeCopy(frame []byte) (*message.Message, error) {
	if len(frame) < ownPackBytes { // a larger one never changes
		frame = slices.Clone(frame)
	}
	m := &message.Message{}
	return m, m.Decode(frame[frameHeader:])
}

// Settle adds a settlement, as Send adds a send.
func (t *Transaction) Settle(source *Source, settlement Settlement) error {
	frame := newFrame(&message.Message{
		Properties: settlement.Properties, Subject: message.String(settlement.Reason), To: message.String(settlement.Description),
	})
	copied, err := decodeCopy(frame) // the caller's text may be borrowed
	if err != nil {
		return err
	}
	settlement.Properties, settlement.Reason, settlement.Description = copied.Properties, copied.Subject.Text(), copied.To.Text()
	return t.plan(source.entity, 1, int64(len(frame)), func() error {
		if slices.ContainsFunc(t.settlements, func(p plannedSettlement) bool { return p.settlement.Token == settlement.Token }) {
			return fault.New(fault.NotAllowed, "the transaction settles that message already")
		}
		_, err := source.judge(&settlement)
		if err == nil {
			t.settlements = append(t.settlements, plannedSettlement{source, settlement})
		}
		return err
	})
}

// CancelScheduled adds what Entity.CancelScheduled does, as Send adds a send.
func (t *Transaction) CancelScheduled(e *Entity, sequences ...int64) error {
	return t.planChange(e, len(sequences), 0, e.cancellation(slices.Clone(sequences)))
}

// SetState adds what Session.SetState does, as Send adds a send.
func (t *Transaction) SetState(session *Session, state []byte) error {
	c, err := session.stateChange(state)
	if err != nil {
		return err
	}
	return t.planChange(session.source.entity, 1, int64(len(state)), c)
}

func (t *Transaction) planChange(e *Entity, operations int, bytes int64, c change) error {
	return t.plan(e, operations, bytes, change{c.check, func() { t.changes = append(t.changes, c) }}.run)
}

func errTransactionTooLarge() error {
	return fault.New(fault.TooLarge, "the transaction sends more than %d bytes; split it", MaxSendBytes)
}

func errTransactionOver() error {
	return fault.New(fault.NotAllowed, "the transaction has ended; begin another")
}

// plan runs add as an operation on e, if the transaction has room.
func (t *Transaction) plan(e *Entity, operations int, bytes int64, add func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.finished:
		return errTransactionOver()
	case e.b != t.b:
		return fault.New(fault.Unavailable, "the namespace was reopened during the transaction; begin it again")
	case t.operations+operations > MaxTransaction:
		return fault.New(fault.Quota, "a transaction has at most %d operations; split it", MaxTransaction)
	case t.bytes+bytes > MaxSendBytes:
		return errTransactionTooLarge()
	}
	return e.stage(nil, func() error {
		if t.b.planned >= t.b.config.Limits.PendingBytes {
			return fault.New(fault.Busy, "open transactions hold too many bytes; finish some and try again")
		}
		err := add()
		if err == nil {
			t.operations, t.bytes, t.b.planned = t.operations+operations, t.bytes+bytes, t.b.planned+bytes
		}
		return err
	})
}

// Rollback ends the transaction without effect; its locks are still held. After
// a commit it does nothing.
func (t *Transaction) Rollback() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finish()
}

func (t *Transaction) finish() {
	t.b.mu.Lock()
	defer t.b.mu.Unlock()
	t.b.planned -= t.bytes
	t.finished, t.bytes, t.sends, t.settlements, t.changes = true, 0, nil, nil, nil
}

// Commit applies all of the transaction or none, ends it either way, and
// returns once it is on disk.
func (t *Transaction) Commit(ctx context.Context) error {
	done := make(chan error, 1)
	if err := t.CommitAsync(func(err error) { done <- err }); err != nil {
		return err
	}
	return await(ctx, done)
}

// CommitAsync is Commit without the wait, as SendAsync is to Send.
func (t *Transaction) CommitAsync(done func(error)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished {
		return errTransactionOver()
	}
	defer t.finish()
	var parcels []*parcel
	defer func() {
		for _, p := range parcels {
			p.free()
		}
	}()
	for _, send := range t.sends { // routed anew, by the rules as they are now
		p, err := send.to.pack(send.messages)
		if err != nil {
			return err
		}
		for i, sequence := range send.reserved {
			p.letters[i].reserved = sequence
		}
		parcels = append(parcels, p)
	}
	if err := t.b.enter(); err != nil {
		return err
	}
	defer t.b.leave()
	verdicts, err := t.check(parcels)
	if err != nil {
		return err
	}
	for i := range verdicts {
		verdicts[i].apply()
	}
	for _, p := range parcels {
		p.enqueue(nil)
	}
	for _, c := range t.changes {
		c.apply()
	}
	t.b.after(done)
	return nil
}

func (t *Transaction) check(parcels []*parcel) (verdicts []verdict, _ error) {
	demands, total := map[*Entity]demand{}, int64(0)
	for _, p := range parcels {
		d := demands[p.to]
		total += p.bytes
		if total > MaxSendBytes {
			return nil, errTransactionTooLarge()
		}
		d = demand{d.messages + len(p.letters), d.bytes + p.bytes, total}
		demands[p.to] = d
		if err := p.admit(d); err != nil {
			return nil, err
		}
	}
	for _, c := range t.changes {
		if err := c.check(); err != nil {
			return nil, err
		}
	}
	for i := range t.settlements {
		planned := &t.settlements[i]
		v, err := planned.source.judge(&planned.settlement)
		if err != nil {
			return nil, err
		}
		verdicts = append(verdicts, v)
	}
	return verdicts, nil
}
