package relay

import (
	"cmp"
	"encoding/binary"
	"time"

	"example.com/halfway/internal/fault"
)

// receive returns the next numbered frame, valid until the next call. It returns
// whole frames only, so a stalled carrier never leaves yamux inside one.
func (p *pipe) receive() (frameType, []byte, error) {
	for {
		p.pool.Put(p.frame)
		p.frame = nil
		p.mu.Lock()
		a, changed, err := p.attached, p.changed, p.err
		p.mu.Unlock()
		if a == nil {
			if err != nil {
				return 0, nil, err
			}
			<-changed
			continue
		}
		t, err := p.readFrame(a)
		if err != nil {
			if fault.CodeOf(err) == fault.Invalid {
				p.close(err)
			}
			p.detach(a)
			continue
		}
		fresh, err := p.account(a, t, p.frame.Bytes)
		if fresh {
			return t, p.frame.Bytes, nil
		}
		if t == frameClose {
			p.detach(a)
		}
		if err != nil {
			p.close(err)
		}
	}
}

func (p *pipe) readFrame(a *attachment) (frameType, error) {
	heard := func() { a.heard.Store(true) }
	if err := a.readFull(a.header[:], heard); err != nil {
		return 0, err
	}
	t, length, err := parseFrameHeader(a.header)
	if err != nil {
		return 0, err
	}
	p.frame = p.pool.Get(length)
	return t, a.readFull(p.frame.Bytes, heard)
}

// account acts on a frame, and reports whether it is a numbered one not seen before.
func (p *pipe) account(a *attachment, t frameType, payload []byte) (fresh bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case t == frameClose:
		return false, cmp.Or(decodeReason(payload), fault.New(fault.Unavailable, "the other agent closed the link"))
	case p.attached != a || p.err != nil:
	case t.numbered():
		// The peer may start before received, since the old carrier ran on meanwhile.
		fresh = a.readOffset >= p.received
		a.readOffset += uint64(frameHeaderSize + len(payload))
		p.received = max(p.received, a.readOffset)
	case t == frameProbe && len(payload) == 8:
		a.ackDue, a.ackFor = true, binary.BigEndian.Uint64(payload)
		a.nudge()
	case t == frameLossy:
		a.flight.lossyTicks = lossMemory
	case t == frameAck && len(payload) == 16:
		offset := binary.BigEndian.Uint64(payload[8:])
		if offset > p.sent.end {
			return false, errProtocol("an acknowledgement of what was never sent")
		}
		p.acked = max(p.acked, offset)
		a.flight.answered(time.Now(), binary.BigEndian.Uint64(payload), p.acked)
		p.sent.release(min(p.acked, a.written))
		p.announceRoomLocked()
	default:
		return false, errProtocol("a frame of type %#x and length %d", byte(t), len(payload))
	}
	return fresh, nil
}
