package relay

import (
	"encoding/binary"
	"runtime"
	"time"
)

// smallBatch is the size below which the writer lets other streams add to a batch.
const smallBatch = 2 << 10

// write is an attachment's writer. before is closed when the one before it stops.
func (p *pipe) write(a *attachment, before <-chan struct{}, greeting []byte) {
	defer close(a.stopped)
	defer p.detach(a)
	if before != nil {
		<-before // it may still be reading segments, which this writer would release
	}
	if greeting != nil && a.write(p.pool, nil, greeting) != nil {
		return
	}
	var control []byte
	for yielded := false; ; {
		p.mu.Lock()
		if a.written = a.handed; p.attached != a {
			p.mu.Unlock()
			return
		}
		p.sent.release(min(p.acked, a.written))
		if cause := p.err; cause != nil {
			p.mu.Unlock()
			p.sayGoodbye(a, cause)
			return
		}
		if unsent := p.sent.end - a.handed; !yielded && unsent > 0 && unsent < smallBatch {
			p.mu.Unlock()
			runtime.Gosched()
			yielded = true
			continue
		}
		var data []byte
		data, control = p.nextBatchLocked(a, control[:0])
		p.mu.Unlock()

		if yielded = false; len(data)+len(control) > 0 {
			if a.write(p.pool, data, control) != nil {
				return
			}
			continue
		}
		select {
		case <-a.wake:
		case <-a.gone:
		}
	}
}

// nextBatchLocked returns numbered frames, and the control frames to follow them.
func (p *pipe) nextBatchLocked(a *attachment, control []byte) (data, _ []byte) {
	if a.handed < p.sent.end {
		if a.handed <= p.acked {
			a.flight.resume(time.Now(), p.acked)
		}
		data = p.sent.from(a.handed)
		a.handed += uint64(len(data))
	}
	if a.lossyDue {
		a.lossyDue, control = false, appendFrameHeader(control, frameLossy, 0)
	}
	if a.ackDue {
		a.ackDue = false
		control = binary.BigEndian.AppendUint64(appendFrameHeader(control, frameAck, 16), a.ackFor)
		control = binary.BigEndian.AppendUint64(control, p.received)
	}
	// Four probes a window keep it sliding; on fast paths more would only cost.
	const maxBetweenProbes = 1 << 20
	if a.probeDue || a.handed-a.probedAt >= uint64(min(a.flight.limit()/4, maxBetweenProbes)) {
		a.probeDue, a.probedAt = false, a.handed
		sequence := a.flight.probed(time.Now(), p.acked, int(a.handed-min(p.acked, a.handed)))
		control = binary.BigEndian.AppendUint64(appendFrameHeader(control, frameProbe, 8), sequence)
	}
	return data, control
}

// sayGoodbye leaves the closing to the peer: closing first could reset the
// connection with the reason still unread.
func (p *pipe) sayGoodbye(a *attachment, cause error) {
	reason := encodeReason(cause)
	if a.write(p.pool, nil, append(appendFrameHeader(nil, frameClose, len(reason)), reason...)) == nil {
		<-a.gone
	}
}
