package httplink

import (
	"io"
	"net/http"
	"sync/atomic"
)

// framedBody is a body that arrives in frames.
type framedBody struct {
	frames  *framer
	empty   bool
	trailer http.Header
	last    bool
	ended   atomic.Bool // set after trailer and last
}

// Read returns io.EOF with the last bytes if it can, so that the body is seen to be
// whole before an answer to it can come.
func (b *framedBody) Read(p []byte) (n int, err error) {
	f := b.frames
	for err == nil && f.remaining == 0 {
		err = b.advance()
	}
	if err != nil {
		return 0, err
	}
	n, err = f.in.Read(p[:min(len(p), f.remaining)])
	if f.remaining -= n; err == nil && f.remaining == 0 && f.in.Buffered() >= frameHeaderSize {
		return n, b.advance()
	}
	return n, unexpected(err)
}

func (b *framedBody) advance() error {
	if b.ended.Load() {
		return io.EOF
	}
	t, length, err := b.frames.next()
	switch {
	case err != nil:
		return err
	case t == frameData:
		b.frames.remaining = length
		return nil
	case t != frameEnd && t != frameLast:
		return errMalformed()
	}
	if b.trailer, err = b.frames.readTexts(length, nil); err != nil {
		return err
	}
	b.last = t == frameLast
	b.ended.Store(true)
	return io.EOF
}

func (b *framedBody) Ready() bool {
	return b.empty || b.frames.in.Buffered() > 0 || b.frames.stream.Buffered() > 0
}

func (b *framedBody) Trailer() http.Header { return b.trailer }
