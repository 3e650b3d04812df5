package relay

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/hashicorp/yamux"
)

// inflow is the reader's side of a stream's credit. The window is always the sum
// of allowed, buffered and owed.
type inflow struct {
	window   int
	allowed  int // the peer may still send this much
	buffered int
	owed     int // read, and not yet credited

	total    int64
	credited time.Time
	active   bool // since the last tidy
}

func (f *inflow) arrive(n int) error {
	if n > f.allowed {
		return errProtocol("%d bytes beyond its credit", n-f.allowed)
	}
	f.allowed, f.buffered = f.allowed-n, f.buffered+n
	return nil
}

// consumed credits the writer for bytes that have been read. The window doubles
// while a whole one would be read within about two round trips.
func (s *Stream) consumed(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &s.inflow
	f.buffered, f.owed, f.total, f.active = f.buffered-n, f.owed+n, f.total+int64(n), true
	if f.owed < f.window/4 || s.finSeen || s.closed || !s.admitted {
		return
	}
	path, now, extra := s.link.pipe.pace(), time.Now(), 0
	quick := now.Sub(f.credited).Seconds()*float64(f.window) < path.span.Seconds()*float64(f.owed)
	// If data is piling up here, the reader is the limit and not the window.
	if (quick || f.credited.IsZero()) && f.buffered <= f.window/2 {
		extra = s.link.budget.draw(min(max(2*f.window, path.headStart), path.credit)-f.window, f.total)
	}
	s.link.signalAmount(signalCredit, s.id, f.owed+extra)
	f.window, f.allowed, f.owed, f.credited = f.window+extra, f.allowed+f.owed+extra, 0, now
}

// expectAnswerLocked gives the peer a head start, if it has only its first credit.
func (s *Stream) expectAnswerLocked(headStart int) {
	f := &s.inflow
	if f.window > initialCredit || s.finSeen || !s.admitted {
		return
	}
	if extra := s.link.budget.drawHeadStart(headStart - initialCredit); extra > 0 {
		s.link.signalAmount(signalCredit, s.id, extra)
		f.window, f.allowed = f.window+extra, f.allowed+extra
	}
}

// returned shrinks the window of a stream whose writer has gone quiet.
func (s *Stream) returned(n int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &s.inflow
	if n > f.allowed || n > f.window-initialCredit {
		return errProtocol("more credit returned than it had")
	}
	forgiven := min(f.owed, f.window-n-initialCredit)
	f.window, f.allowed, f.owed = f.window-n-forgiven, f.allowed-n, f.owed-forgiven
	if s.admitted {
		s.link.budget.credit.Add(int64(-n - forgiven))
	}
	return nil
}

// Read implements net.Conn.
func (s *Stream) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	return s.read(b)
}

// read with an empty buffer only waits for data.
func (s *Stream) read(b []byte) (int, error) {
	s.mu.Lock()
	closed, deadline := s.closed, s.readDeadline
	s.mu.Unlock()
	if closed {
		return 0, net.ErrClosed
	}
	if !deadline.IsZero() && !time.Now().Before(deadline) {
		return 0, os.ErrDeadlineExceeded
	}
	n, err := s.muxed.Read(b)
	if err == nil {
		if n > 0 {
			s.consumed(n)
		}
		return n, nil
	}
	// yamux reports a dead session as a clean end, so its word counts for nothing.
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return 0, net.ErrClosed
	case s.eof && s.inflow.buffered == 0:
		return 0, io.EOF
	case s.broken != nil:
		return 0, s.broken
	case errors.Is(err, yamux.ErrTimeout):
		return 0, os.ErrDeadlineExceeded
	default:
		return 0, resetError{s.link.Err()}
	}
}

// WriteTo implements io.WriterTo. It holds no buffer while it waits.
func (s *Stream) WriteTo(w io.Writer) (total int64, err error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	pool := &s.link.budget.pool
	for {
		size := s.Buffered()
		if size == 0 {
			if _, err = s.read(nil); err != nil {
				break
			}
			size = s.Buffered()
		}
		buffer := pool.Get(min(size, maxFrame))
		var n int
		if n, err = s.read(buffer.Bytes); err == nil {
			n, err = w.Write(buffer.Bytes[:n])
		}
		pool.Put(buffer)
		if total += int64(n); err != nil {
			break
		}
	}
	if err == io.EOF { //nolint:errorlint // read returns it bare
		return total, nil
	}
	return total, err
}

// Buffered is how much can be read without waiting for the peer.
func (s *Stream) Buffered() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inflow.buffered
}

// SetReadDeadline implements net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readDeadline = t; s.closed {
		return nil
	}
	return s.muxed.SetReadDeadline(t)
}
