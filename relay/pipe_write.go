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
	if greeting != nil && a.write(p.pool, greeting) != nil {
		return
	}
	var batch [][]byte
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
		batch = p.nextFramesLocked(a, batch[:0])
		if control = p.nextControlLocked(a, control[:0]); len(control) > 0 {
			batch = append(batch, control)
		}
		p.mu.Unlock()

		if yielded = false; len(batch) > 0 {
			if a.write(p.pool, batch...) != nil {
				return
			}
			clear(batch) // so that an idle link keeps no segment alive
			continue
		}
		select {
		case <-a.wake:
		case <-a.gone:
		}
	}
}

// nextFramesLocked appends the numbered frames for one write, which ends where a probe is due.
func (p *pipe) nextFramesLocked(a *attachment, batch [][]byte) [][]byte {
	if a.handed < p.sent.end && a.handed <= p.acked {
		a.flight.resume(time.Now(), p.acked)
	}
	for size := 0; a.handed < p.sent.end; {
		frames := p.sent.from(a.handed)
		if size > 0 && (size+len(frames) > maxFrame || a.owesProbe()) {
			break
		}
		batch, size, a.handed = append(batch, frames), size+len(frames), a.handed+uint64(len(frames))
	}
	return batch
}

// owesProbe asks for four probes a window, which keep it sliding. On fast paths more would only cost.
func (a *attachment) owesProbe() bool {
	const maxBetweenProbes = 1 << 20
	return a.handed-a.probedAt >= uint64(min(a.flight.limit()/4, maxBetweenProbes))
}

// nextControlLocked appends the control frames that are due.
func (p *pipe) nextControlLocked(a *attachment, control []byte) []byte {
	if a.lossyDue {
		a.lossyDue, control = false, appendFrameHeader(control, frameLossy, 0)
	}
	if a.ackDue {
		a.ackDue = false
		control = binary.BigEndian.AppendUint64(appendFrameHeader(control, frameAck, 16), a.ackFor)
		control = binary.BigEndian.AppendUint64(control, p.received)
	}
	if a.probeDue || a.owesProbe() {
		a.probeDue, a.probedAt = false, a.handed
		sequence := a.flight.probed(time.Now(), p.acked, int(a.handed-min(p.acked, a.handed)))
		control = binary.BigEndian.AppendUint64(appendFrameHeader(control, frameProbe, 8), sequence)
	}
	return control
}

// sayGoodbye leaves the closing to the peer: closing first could reset the
// connection with the reason still unread.
func (p *pipe) sayGoodbye(a *attachment, cause error) {
	reason := encodeReason(cause)
	if a.write(p.pool, append(appendFrameHeader(nil, frameClose, len(reason)), reason...)) == nil {
		<-a.gone
	}
}
