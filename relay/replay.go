package relay

import "example.com/halfway/internal/socket"

const minSegment = 16 << 10

// replay is the numbered frames that the peer has not acknowledged. Each segment
// holds whole frames, and bytes once appended never move.
type replay struct {
	pool     *socket.Pool
	segments []*socket.Buffer
	start    uint64 // the offset of the first segment
	end      uint64

	// cursor is a segment at or before the next to send, so that finding that one
	// does not walk everything in flight.
	cursor      int
	cursorStart uint64
}

func (r *replay) append(t frameType, head, body []byte) {
	size := frameHeaderSize + len(head) + len(body)
	var last *socket.Buffer
	if n := len(r.segments); n > 0 {
		last = r.segments[n-1]
	}
	if last == nil || cap(last.Bytes)-len(last.Bytes) < size {
		last = r.pool.Get(max(size, minSegment))
		last.Bytes, r.segments = last.Bytes[:0], append(r.segments, last)
	}
	last.Bytes = append(append(appendFrameHeader(last.Bytes, t, size-frameHeaderSize), head...), body...)
	r.end += uint64(size)
}

// from returns the rest of the segment that holds offset, which is before the end.
func (r *replay) from(offset uint64) []byte {
	if offset < r.cursorStart {
		r.cursor, r.cursorStart = 0, r.start
	}
	for {
		segment := r.segments[r.cursor].Bytes
		if within := offset - r.cursorStart; within < uint64(len(segment)) {
			return segment[within:]
		}
		r.cursor, r.cursorStart = r.cursor+1, r.cursorStart+uint64(len(segment))
	}
}

// release gives back the segments that end at or before offset.
func (r *replay) release(offset uint64) {
	for len(r.segments) > 0 && r.start+uint64(len(r.segments[0].Bytes)) <= offset {
		r.start += uint64(len(r.segments[0].Bytes))
		r.pool.Put(r.segments[0])
		r.segments[0], r.segments = nil, r.segments[1:]
		if r.cursor--; r.cursor < 0 {
			r.cursor, r.cursorStart = 0, r.start
		}
	}
}
