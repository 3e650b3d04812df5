package broker

import (
	"example.com/halfway/broker/message"
)

// entryCost is charged for each entry beside its bytes. It is about the memory
// that one takes, so a quota bounds that too.
const entryCost = 128

// entry is one message in one source.
type entry struct {
	sequence   int64
	origin     int64 // the sequence number where it was first sent
	enqueuedAt int64
	expiresAt  int64  // 0: never
	lock       uint64 // the secret half of its lock token; 0 if it is not locked
	body       ref
	session    *session
	extras     *extras // nil if all zero
	deliveries uint32
	deadline   int32 // 1 + its index in Entity.deadlines; 0 if it has none
	part       Part
	state      message.State
	hops       uint8
	reason     reason
}

// extras are the fields that most entries do without. They never change: an
// entry gets new ones.
type extras struct {
	notBefore int64 // when a scheduled or delayed message becomes available
	patch     ref
	// rewritten says that the patch stands for all of the message but its body.
	// Otherwise it has only properties, to be set.
	rewritten        bool
	deadLetterSource string
}

func (e *entry) extra() extras {
	if e.extras == nil {
		return extras{}
	}
	return *e.extras
}

func (e *entry) setExtra(x extras) {
	if e.extras = nil; x != (extras{}) {
		e.extras = new(x)
	}
}

func (e *entry) setNotBefore(at int64) {
	x := e.extra()
	x.notBefore = at
	e.setExtra(x)
}

func (e *entry) size() int64 { return int64(e.body.size) + int64(e.extra().patch.size) }

// reason is why the broker itself dead-lettered a message. The numbers are stored.
type reason uint8

const (
	noReason reason = iota
	tooManyDeliveries
	timeToLiveExpired
	tooManyHops
	noSession
	targetMissing
	targetDisabled
	targetFull
	targetRefused
	// resubmitted hides the reason that a receiver gave.
	resubmitted
	damaged
)

// text returns the values of the two dead-letter properties.
func (r reason) text() (name, description string) {
	texts := [...][2]string{
		tooManyDeliveries: {"MaxDeliveryCountExceeded", "The message was delivered as often as its entity allows, and never completed."},
		timeToLiveExpired: {"TTLExpiredException", "The message expired and was dead-lettered."},
		tooManyHops:       {"MaxTransferHopCountExceeded", "The message has been forwarded 4 times, which is the limit."},
		noSession:         {"Session id is null.", "The entity requires sessions, and the message has no session id."},
		targetMissing:     {"MessagingEntityNotFound", "The forwarding target does not exist."},
		targetDisabled:    {"MessagingEntityDisabled", "The forwarding target is disabled."},
		targetFull:        {"QuotaExceeded", "The forwarding target or its namespace is full."},
		targetRefused:     {"MessageSizeExceeded", "The message is too large for the forwarding target."},
		damaged:           {"MessageDamaged", "The stored message could not be read. This notice stands in its place, and the node's log has more."},
	}
	return texts[r][0], texts[r][1]
}

// slabLength is how many entries fit in 2 KiB.
const slabLength = 23

// allocate finds memory for e. The entries of a long queue lie side by side,
// so that the garbage collector has few objects to mark in a backlog. One that
// may outstay its neighbours gets its own, so as not to keep theirs.
func (s *Source) allocate(e entry) *entry {
	if s.all.Len() < slabLength || s.part != Main || e.state != message.Active || e.session != nil {
		return new(e)
	}
	if len(s.slab) == 0 {
		s.slab = make([]entry, slabLength)
	}
	room := &s.slab[0]
	*room, s.slab = e, s.slab[1:]
	return room
}
