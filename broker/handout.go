package broker

import (
	"slices"
	"time"

	"example.com/halfway/broker/message"
)

// Mode is how messages are taken.
type Mode uint8

// The modes.
const (
	// PeekLock locks each message until it is settled or its lock runs out.
	PeekLock Mode = iota
	// ReceiveAndDelete deletes each message before it is delivered.
	ReceiveAndDelete
	// browse leaves messages as they are.
	browse
)

// Delivery is a message as it is handed out. The bytes that it refers to never
// change, and must not be changed.
type Delivery struct {
	message.Message
	// Token and LockedUntil are zero unless the message is locked for the caller.
	Token       Token
	LockedUntil time.Time
	// Spent is for Handler.Deliver to set.
	Spent bool
}

// handout is messages that go to one reader after their group is committed.
type handout struct {
	source   *Source
	mode     Mode
	items    []item
	bytes    int64
	lock     time.Duration
	forwards bool
	receiver *Receiver
	read     func([]Delivery, error) // if there is no receiver
}

// item is an entry as it was when it was handed out.
type item struct {
	entry
	original              *entry
	lockedUntil           int64
	bodyFrame, patchFrame []byte
}

func (s *Source) newHandout(mode Mode) *handout {
	b := s.entity.b
	h := b.handouts.get()
	h.source, h.mode, h.lock = s, mode, s.entity.settings.Load().Lock
	b.group.callbacks = append(b.group.callbacks, callback{handout: h})
	return h
}

// take adds e to h. Unless h is for browsing, e must be placed.
func (h *handout) take(e *entry) {
	s := h.source
	entity := s.entity
	var until int64
	if h.mode != browse {
		s.withdraw(e)
	}
	if h.mode == PeekLock {
		e.lock = newSecret()
		s.locked++
		if session := s.laneOf(e).session; session != nil {
			session.locked.add(e)
			until = session.holder.until
		} else if !h.forwards {
			until = entity.b.now + h.lock.Milliseconds()
			entity.setDeadline(e, until)
		}
	}
	h.items = append(h.items, item{entry: *e, original: e, lockedUntil: until})
	e.body.expectRead()
	e.extra().patch.expectRead()
	h.bytes += e.size()
	entity.b.loading += e.size()
	if h.mode == ReceiveAndDelete {
		s.remove(e)
		entity.counters.Completed++
	}
	if h.mode != browse && !h.forwards {
		entity.counters.Delivered++
	}
}

// resolve finds the frames of h's items, whose packs are in memory.
func (h *handout) resolve() {
	for i := range h.items {
		it := &h.items[i]
		it.bodyFrame, it.patchFrame = it.body.frame(), it.extra().patch.frame()
	}
}

// loaded runs under Broker.mu once h's group is committed.
func (h *handout) loaded() {
	s := h.source
	s.entity.b.loading -= h.bytes
	for i := range h.items {
		if it := &h.items[i]; it.patchFrame != nil && h.mode == PeekLock && it.stillLocked() {
			if s.patches == nil {
				s.patches = map[*entry][]byte{}
			}
			s.patches[it.original] = slices.Clone(it.patchFrame) // or it would pin its pack
		}
	}
}

func (it *item) stillLocked() bool { return it.original.lock == it.lock }

func (n *notifier) deliver(h *handout) {
	var deliveries []Delivery
	taken := len(h.items)
	if n.err == nil {
		deliveries = n.decode(h)
	}
	switch {
	case h.receiver == nil && n.err != nil:
		h.read(nil, n.err)
	case h.receiver == nil && len(deliveries) == 0 && taken > 0:
		h.read(nil, errDamaged(h.source))
	case h.receiver == nil:
		h.read(deliveries, nil)
	case n.err == nil:
		h.receiver.deliver(h, deliveries)
	}
	for i := range deliveries {
		deliveries[i].Reset()
	}
	*h = handout{items: emptied(h.items)}
	n.b.handouts.put(h)
}

// decode returns a delivery for each of h's items, less those that it sets aside.
func (n *notifier) decode(h *handout) []Delivery {
	// The properties of earlier deliveries lend their room.
	n.deliveries = slices.Grow(n.deliveries[:0], len(h.items))
	deliveries := n.deliveries[:len(h.items)]
	for i := 0; i < len(h.items); {
		it, d := &h.items[i], &deliveries[i]
		if !it.decode(&d.Message) {
			if it.spoil(h.source); h.setAside(it) {
				d.Reset()
				h.items = slices.Delete(h.items, i, i+1)
				continue
			}
			it.decode(&d.Message)
		}
		it.stamp(d, h)
		i++
	}
	return deliveries[:len(h.items)]
}

// decode sets m from its frames, and reports whether they are intact.
func (it *item) decode(m *message.Message) bool {
	if it.bodyFrame == nil || m.Decode(it.bodyFrame[frameHeader:]) != nil {
		return false
	}
	if it.extras == nil || it.extras.patch.pack == nil {
		return true
	}
	var patch message.Message
	if it.patchFrame == nil || patch.Decode(it.patchFrame[frameHeader:]) != nil {
		return false
	}
	if it.extras.rewritten {
		patch.Body = m.Body
		*m = patch
	} else {
		setAll(&m.Properties, patch.Properties)
	}
	return true
}

// stamp adds to d what the broker knows of it.
func (it *item) stamp(d *Delivery, h *handout) {
	m, x := &d.Message, it.extra()
	it.reason.mark(&m.Properties)
	m.Stamp = message.Stamp{
		Sequence: it.sequence, EnqueuedSequence: it.origin, EnqueuedAt: timeOf(it.enqueuedAt), ExpiresAt: timeOf(it.expiresAt),
		DeliveryCount: int(it.deliveries), State: it.state, DeadLetterSource: x.deadLetterSource,
	}
	if it.expiresAt != 0 && !h.forwards {
		m.TTL = time.Duration(it.expiresAt-it.enqueuedAt) * time.Millisecond
		if it.state == message.Scheduled { // its life starts when it is enqueued
			m.ExpiresAt = timeOf(x.notBefore).Add(m.TTL)
		}
	}
	d.Token, d.LockedUntil, d.Spent = Token{}, timeOf(it.lockedUntil), false
	if h.mode == PeekLock {
		d.Token = newToken(it.lock, it.sequence)
	}
}

// setAll is Set for each of changes, in a time that is linear in both lists.
func setAll(properties *message.Properties, changes message.Properties) {
	at := make(map[string]int, len(*properties))
	for i, p := range *properties {
		at[p.Name] = i
	}
	for _, change := range changes {
		if i, ok := at[change.Name]; ok {
			(*properties)[i] = change
		} else {
			at[change.Name] = len(*properties)
			*properties = append(*properties, change)
		}
	}
}

// mark makes the dead-letter properties say r.
func (r reason) mark(properties *message.Properties) {
	switch r {
	case noReason:
	case resubmitted:
		properties.Remove(message.DeadLetterReason)
		properties.Remove(message.DeadLetterDescription)
	default:
		name, description := r.text()
		properties.Set(message.DeadLetterReason, message.String(name))
		properties.Set(message.DeadLetterDescription, message.String(description))
	}
}

// giveBack undoes the taking of messages that reached nobody.
func (s *Source) giveBack(mode Mode, items []item) {
	entity := s.entity
	if entity.deleted || entity.b.failed {
		return
	}
	for i := range items {
		switch it := &items[i]; {
		case mode == ReceiveAndDelete:
			s.restore(it)
		case it.stillLocked():
			s.withdraw(it.original)
			s.place(it.original)
		}
	}
}

// restore adds an item that was deleted as it was taken.
func (s *Source) restore(it *item) {
	entity := s.entity
	e, x := it.entry, it.extra()
	e.body = entity.keep(it.bodyFrame)
	if it.patchFrame != nil {
		x.patch = entity.keep(it.patchFrame)
		e.setExtra(x)
	}
	if e.session != nil {
		e.session = entity.Source(Main).session(e.session.id)
	}
	s.add(e)
	entity.counters.Completed--
}

// keepDeliveries copies deliveries out of the notifier's slice.
func keepDeliveries(deliveries []Delivery) []Delivery {
	kept := slices.Clone(deliveries)
	for i := range kept {
		kept[i].Properties = slices.Clone(kept[i].Properties)
	}
	return kept
}
