package broker

import (
	"fmt"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// A message whose bytes are missing or damaged becomes a dead letter, so that
// those behind it go on. Whoever browses it, or takes it from a dead-letter
// queue, gets a notice: its stamp and its dead-letter reason, and no body. A
// notice is never forwarded or resubmitted.

// spoil makes it, which cannot be read, the notice of that.
func (it *item) spoil(s *Source) {
	if it.reason != damaged {
		b := s.entity.b
		b.config.Logger.Error("a stored message is damaged and cannot be delivered; check the disk, and restore it from a backup if it is needed",
			"entity", s.String(), "sequence", it.sequence, "enqueued", timeOf(it.enqueuedAt),
			"key", fmt.Sprintf("%q", b.keys.numbered(nil, areaPacks, it.body.pack.id)))
	}
	notice := message.Message{BodyKind: message.BodyAbsent}
	if it.session != nil {
		notice.SessionID = message.String(it.session.id)
	}
	it.reason, it.bodyFrame, it.patchFrame = damaged, newFrame(&notice), nil
	it.setExtra(extras{deadLetterSource: it.extra().deadLetterSource})
}

// setAside records that it has been spoilt, and reports whether that takes it
// out of h.
func (h *handout) setAside(it *item) (removed bool) {
	if h.mode == browse || h.forwards {
		return false
	}
	s, b := h.source, h.source.entity.b
	b.lock()
	defer b.leave()
	switch {
	case s.entity.deleted || b.failed:
	case s.part != Main && h.mode == PeekLock && it.stillLocked():
		it.original.reason = damaged
		s.save(it.original)
	case s.part != Main:
	case h.mode == ReceiveAndDelete:
		it.state = message.Active
		s.entity.Source(DeadLetters).restore(it)
		s.entity.counters.DeadLettered++
	case it.stillLocked():
		s.withdraw(it.original)
		s.move(it.original, DeadLetters, damaged)
	}
	if r := h.receiver; s.part == Main && r != nil && !r.ended {
		r.credit++
	}
	return s.part == Main
}

func errDamaged(s *Source) error {
	return fault.New(fault.MessageNotFound, "what was asked for is damaged in the store; find the notice of that in %s%s", s, DeadLetters.Suffix())
}
