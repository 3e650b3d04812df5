package amqp

import (
	"cmp"
	"slices"
)

// disposition passes the peer's outcomes to the producers.
func (s *session) disposition(p performative) error {
	fields := p.list.Items()
	fromReceiver, first := fields.Bool(), fields.Uint32Or(0)
	last, settled := fields.Uint32Or(first), fields.Bool()
	c := s.conn
	state := &c.state
	defer func() { *state = State{} }()
	if err := undecodable(state.read(fields.Next()), fields.Err()); err != nil {
		return err
	}
	// This side settles all that it receives, so a sender has nothing to add.
	if !fromReceiver || state.Outcome == 0 && !settled {
		return nil
	}
	var room [4]Sent
	c.mu.Lock()
	taken := s.takeUnsettled(room[:0], first, last)
	c.unsettledCount += len(taken)
	c.unsettledBytes += len(taken) * dispositionCost
	c.mu.Unlock()
	for _, sent := range taken {
		sent.settled = settled
		sent.link.producer.Disposition(sent, state)
	}
	return nil
}

// dispositionCost is what an outcome not yet settled counts towards maxUnsettledBytes.
const dispositionCost = 256

// takeUnsettled removes the deliveries in a range, in time that does not depend on how wide it claims to be.
func (s *session) takeUnsettled(taken []Sent, first, last uint32) []Sent {
	if span := last - first; uint64(span) < uint64(len(s.unsettled)) {
		for offset := range span + 1 {
			if sent, found := s.unsettled[first+offset]; found {
				taken = append(taken, sent)
			}
		}
	} else {
		for id, sent := range s.unsettled {
			if id-first <= span {
				taken = append(taken, sent)
			}
		}
		slices.SortFunc(taken, func(a, b Sent) int { return cmp.Compare(a.id-first, b.id-first) })
	}
	for _, sent := range taken {
		delete(s.unsettled, sent.id)
		sent.link.unsettled--
	}
	return taken
}

// Settle answers the peer's outcome, if it waits for that. Call it once.
func (d Sent) Settle(state State) {
	c := d.link.session.conn
	c.mu.Lock()
	defer c.unlock()
	c.noteSettled(dispositionCost)
	if !d.settled && d.link.phase == attached {
		d.link.session.writeDisposition(false, d.id, &state)
	}
}

// noteSettled lets the reader go on if it was waiting for that.
func (c *Conn) noteSettled(size int) {
	if c.unsettledBytes > maxUnsettledBytes || c.reason != nil {
		c.progress.Broadcast()
	}
	c.unsettledBytes -= size
	c.unsettledCount--
}
