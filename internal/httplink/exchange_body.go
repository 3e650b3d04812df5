package httplink

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// callerBody is read by an upload, which may outlast the handler.
type callerBody struct {
	exchange *Exchange
	small    bool
	whole    atomic.Bool

	reading  sync.Mutex
	finished bool
	due      *time.Timer
}

func (b *callerBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.finished {
		return 0, http.ErrBodyReadAfterClose
	}
	x := b.exchange
	defer unwatch(x.watch(&b.due, (*Exchange).bodyStalled))
	n, err := x.r.Body.Read(p)
	b.whole.Store(err == io.EOF)
	return n, err
}

// bodyStalled spares a stream, which may be quiet by design: a body of unknown length
// in HTTP/2, as gRPC's are, or one that goes on beside its response.
func (x *Exchange) bodyStalled() {
	if x.Length > 0 || x.r.ProtoMajor == 1 && !x.answered.Load() {
		x.stalled()
	}
}

func (b *callerBody) Ready() bool {
	return b.small || BodyArrived(b.exchange.conn, b.exchange.r.TLS != nil)
}

func (b *callerBody) Trailer() http.Header {
	dropClaims(b.exchange.r.Trailer)
	return b.exchange.r.Trailer
}

// finish ends the reading, which net/http does not allow once the handler has returned.
func (b *callerBody) finish() {
	if b.whole.Load() {
		return
	}
	if x := b.exchange; x.r.ProtoMajor > 1 {
		_ = x.r.Body.Close()
	} else if x.ctx.Err() == nil {
		_ = x.control.SetReadDeadline(time.Now().Add(lastRead))
	}
	b.reading.Lock()
	defer b.reading.Unlock()
	b.finished = true
}
