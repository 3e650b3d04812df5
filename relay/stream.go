package relay

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"example.com/halfway/internal/wire"
)

// Stream is a net.Conn on a link that ends as TCP does. CloseWrite arrives as
// io.EOF; a Reset, or the loss of the link, arrives as an error after the data
// that came before it.
type Stream struct {
	link   *Link
	header wire.StreamHeader
	id     uint32
	opener []byte // the encoded header, on the consumer's end

	reading, writing sync.Mutex
	wake             chan struct{} // holds one token for the writer
	answered         chan struct{} // closed when confirmed or broken; nil unless asked for

	mu       sync.Mutex
	muxed    *yamux.Stream // nil until bind
	refusal  error         // set before bind
	admitted bool          // it holds a place in the budget
	inflow   inflow
	outflow  outflow

	started      bool // its SYN has been sent or seen
	finSent      bool
	finSeen      bool
	eof          bool // the peer ended cleanly
	peerStopped  bool
	isConfirmed  bool
	closed       bool
	broken       error
	onBreak      func()
	readDeadline time.Time
}

// resetError reads as ECONNRESET, and unwraps to the reason if there is one.
type resetError struct{ reason error }

func (e resetError) Error() string {
	if e.reason == nil {
		return "connection reset by peer"
	}
	return "connection reset: " + e.reason.Error()
}
func (e resetError) Unwrap() error        { return e.reason }
func (e resetError) Is(target error) bool { return target == syscall.ECONNRESET }

func newStream(l *Link, header wire.StreamHeader) *Stream {
	s := &Stream{
		link: l, header: header, wake: make(chan struct{}, 1), started: l.consumer,
		inflow: inflow{window: initialCredit, allowed: initialCredit}, outflow: outflow{credit: initialCredit},
	}
	if header.Confirm && l.consumer {
		s.answered = make(chan struct{})
	}
	return s
}

// admit takes a place in the budget, which Close gives back.
func (s *Stream) admit() bool {
	if s.admitted = s.link.budget.admit(); s.admitted && s.header.Purpose != wire.PurposeDirect {
		s.link.countPayload(1)
	}
	return s.admitted
}

// bind gives the stream its half in yamux, and reports whether it is to be served.
func (s *Stream) bind(muxed *yamux.Stream) bool {
	s.mu.Lock()
	s.muxed = muxed
	refusal, owesFIN := s.refusal, s.broken != nil || s.peerStopped
	s.mu.Unlock()
	if refusal != nil {
		s.Reset(refusal)
	} else if owesFIN {
		s.sendFIN()
	}
	return refusal == nil
}

// Header is what the consumer opened the stream with.
func (s *Stream) Header() wire.StreamHeader { return s.header }

// Link is the link that the stream is on.
func (s *Stream) Link() *Link { return s.link }

// Traffic is the payload read and written so far.
func (s *Stream) Traffic() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inflow.total + s.outflow.total
}

// LocalAddr implements net.Conn.
func (s *Stream) LocalAddr() net.Addr { return s.link.local }

// RemoteAddr implements net.Conn.
func (s *Stream) RemoteAddr() net.Addr { return s.link.remote }

// Confirm, on the listener's end, says that the stream has reached its target.
func (s *Stream) Confirm() {
	if s.header.Confirm {
		s.link.signal(signalConfirm, s.id, nil)
	}
}

// Confirmed waits for Confirm, if the header asked for it. After an error the
// stream has reached no target.
func (s *Stream) Confirmed(ctx context.Context) error {
	if s.answered == nil {
		return nil
	}
	select {
	case <-s.answered:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isConfirmed {
		return nil
	}
	return s.broken
}

func (s *Stream) confirmed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answered != nil && !s.isConfirmed && s.broken == nil {
		s.isConfirmed = true
		close(s.answered)
	}
}

// arrived accounts for one of yamux's frames.
func (s *Stream) arrived(h muxHeader) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isSYN := h.flags&muxSYN != 0; isSYN == s.started || s.finSeen && (h.body > 0 || h.flags&muxFIN != 0) {
		return errProtocol("a frame out of turn on stream %d", s.id)
	}
	s.started = true
	if err := s.inflow.arrive(h.body); err != nil {
		return err
	}
	if h.flags&muxFIN != 0 {
		if s.finSeen, s.eof = true, s.broken == nil; s.finSent {
			s.link.forget(s.id)
		}
	}
	return nil
}

// stopped notes that nobody reads any more.
func (s *Stream) stopped() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.peerStopped {
		s.peerStopped = true
		s.answerLocked()
	}
}

// abort notes a reset by the peer, or the end of the link.
// A reader is woken by the FIN that follows a reset, or by a deadline at the end of the link.
func (s *Stream) abort(reason error, linkEnded bool) {
	s.mu.Lock()
	if linkEnded && s.muxed == nil && !s.link.consumer {
		s.releaseLocked() // it will never be served
	}
	if linkEnded && s.muxed != nil {
		// From the end of a session until yamux has closed a stream, its reader would
		// spin, and thousands of them starve that closing for minutes.
		_ = s.muxed.SetReadDeadline(longAgo())
	}
	// The end of the link takes nothing from a stream whose peer had finished with it.
	if s.broken != nil || linkEnded && s.eof && s.peerStopped {
		s.mu.Unlock()
		return
	}
	s.broken = resetError{reason}
	if s.answered != nil && !s.isConfirmed {
		close(s.answered)
	}
	s.answerLocked()
	onBreak := s.onBreak
	s.mu.Unlock()
	if onBreak != nil {
		onBreak()
	}
}

// answerLocked stops the writer and sends the FIN that lets yamux free the stream.
func (s *Stream) answerLocked() {
	s.wakeWriter()
	if s.muxed != nil && !s.finSent {
		go s.sendFIN() // it waits for yamux's writer, which the caller may not
	}
}

func longAgo() time.Time { return time.Unix(1, 0) }

// sendFIN waits for a write in progress, whose data must come first.
func (s *Stream) sendFIN() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	muxed, due := s.muxed, !s.finSent && s.muxed != nil
	if s.finSent = s.finSent || due; due && s.finSeen {
		s.link.forget(s.id)
	}
	s.mu.Unlock()
	if due {
		_ = muxed.Close() // in yamux, only a half-close
	}
}

// CloseWrite ends this side's data. The peer reads io.EOF and may go on writing.
func (s *Stream) CloseWrite() error {
	s.sendFIN()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.broken
}

// Close ends the stream cleanly: the peer reads all that was written, then io.EOF.
// If it writes more, it gets an error.
func (s *Stream) Close() error {
	s.finish(signalStop, nil)
	return nil
}

// Reset ends the stream with an error at the peer. A fault is told to it.
func (s *Stream) Reset(cause error) { s.finish(signalReset, encodeReason(cause)) }

func (s *Stream) finish(how signalType, reason []byte) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return
	}
	s.closed = true
	if s.muxed != nil {
		if s.broken == nil && (how == signalReset || !s.finSeen) {
			s.link.signal(how, s.id, reason)
		}
		_ = s.muxed.SetReadDeadline(longAgo())
	}
	s.wakeWriter()
	s.mu.Unlock()
	s.sendFIN()
	// Only now, so that a link is not idle before the FIN is in its pipe.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseLocked()
}

func (s *Stream) releaseLocked() {
	if !s.admitted {
		return
	}
	s.admitted = false
	s.link.budget.streams.Add(-1)
	s.link.budget.credit.Add(int64(initialCredit - s.inflow.window))
	if s.header.Purpose != wire.PurposeDirect {
		s.link.countPayload(-1)
	}
}

// OnBreak has notify called when the stream is reset or its link ends, which a
// caller blocked elsewhere would not notice. notify must not block.
func (s *Stream) OnBreak(notify func()) {
	s.mu.Lock()
	s.onBreak = notify
	broken := s.broken != nil
	s.mu.Unlock()
	if broken {
		notify()
	}
}

// SetDeadline implements net.Conn.
func (s *Stream) SetDeadline(t time.Time) error {
	_ = s.SetWriteDeadline(t)
	return s.SetReadDeadline(t)
}

// tidy gives back the memory and credit of a stream that has gone quiet.
func (s *Stream) tidy() {
	s.mu.Lock()
	muxed, quiet := s.muxed, !s.inflow.active
	if !s.outflow.active && s.outflow.credit > initialCredit && !s.finSent {
		s.link.signalAmount(signalReturn, s.id, s.outflow.credit-initialCredit)
		s.outflow.credit = initialCredit
	}
	s.inflow.active, s.outflow.active = false, false
	s.mu.Unlock()
	if quiet && muxed != nil {
		muxed.Shrink()
	}
}
