package relay

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wait"
)

const (
	// urgentWrite is the size up to which a write overtakes large ones that are
	// waiting for the link's window: a keystroke, a request, an acknowledgement.
	urgentWrite = 2 << 10
	// firstRead is the buffer for a source that has not yet shown it has more.
	firstRead = 16 << 10
)

// outflow is the writer's side of a stream's credit.
type outflow struct {
	credit   int
	total    int64
	deadline time.Time
	active   bool // since the last tidy
	small    bool // the last write was; guarded by writing
}

func (s *Stream) wakeWriter() { wait.Nudge(s.wake) }

func (s *Stream) credited(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outflow.credit = min(s.outflow.credit+n, maxCredit)
	s.wakeWriter()
}

// writable returns the credit, or why nothing can be written.
func (s *Stream) writable() (credit int, deadline time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch deadline = s.outflow.deadline; {
	case s.closed:
		err = net.ErrClosed
	case s.broken != nil:
		err = s.broken
	case s.peerStopped || s.finSent:
		err = syscall.EPIPE
	case !deadline.IsZero() && !time.Now().Before(deadline):
		err = os.ErrDeadlineExceeded
	}
	s.outflow.active = true
	return s.outflow.credit, deadline, err
}

// wait blocks until something may have changed, and reports whether it took the
// turn. Either channel may be nil.
func (s *Stream) wait(deadline time.Time, room <-chan struct{}, turn chan<- struct{}) (tookTurn bool) {
	var expired <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case turn <- struct{}{}:
		return true
	case <-room:
	case <-s.wake:
	case <-expired:
	}
	return false
}

// allowance waits for credit, and cuts the pace's frame to it.
func (s *Stream) allowance() (pace, error) {
	for {
		credit, deadline, err := s.writable()
		if err != nil {
			return pace{}, err
		}
		if credit > 0 {
			path := s.link.pipe.pace()
			path.frame = min(credit, path.frame, maxWrite)
			return path, nil
		}
		s.wait(deadline, nil, nil)
	}
}

// writeFrame waits for room on the link, and sends what allowance allowed.
func (s *Stream) writeFrame(b []byte) error {
	l := s.link
	small, wasSmall := len(b) <= urgentWrite, s.outflow.small
	s.outflow.small = small
	for hasTurn := false; ; {
		_, deadline, err := s.writable()
		if err != nil {
			return err
		}
		if !hasTurn && (!small || !l.pipe.admitsSmall(wasSmall)) {
			if hasTurn = s.wait(deadline, nil, l.turn); hasTurn {
				defer func() { <-l.turn }()
			}
			continue
		}
		if !hasTurn {
			break
		}
		room := l.pipe.full()
		if room == nil {
			break
		}
		s.wait(deadline, room, nil)
	}
	l.sendData(s.id, b)
	return nil
}

// Write implements net.Conn.
func (s *Stream) Write(b []byte) (total int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for total < len(b) {
		path, err := s.allowance()
		if err != nil {
			return total, err
		}
		size := s.spend(min(path.frame, len(b)-total), path.headStart)
		if err := s.writeFrame(b[total : total+size]); err != nil {
			s.credited(size)
			return total, err
		}
		total += size
	}
	return total, nil
}

// spend takes credit before the wait for the link, so that tidy cannot return it.
func (s *Stream) spend(want, headStart int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expectAnswerLocked(headStart)
	want = min(want, s.outflow.credit)
	s.outflow.credit, s.outflow.total = s.outflow.credit-want, s.outflow.total+int64(want)
	return want
}

// ReadFrom implements io.ReaderFrom. It reads no more than it has credit for, so a
// stalled stream leaves its data with the source.
func (s *Stream) ReadFrom(r io.Reader) (total int64, err error) {
	pool := &s.link.budget.pool
	for limit := firstRead; ; {
		// Whether the peer still reads matters only if the source has more to say.
		s.writing.Lock()
		path, _ := s.allowance()
		s.writing.Unlock()
		size := min(max(path.frame, 1), limit)
		buffer, err := socket.ReadPooled(r, pool, size)
		if buffer != nil {
			if limit = firstRead; len(buffer.Bytes) >= min(size, firstRead) {
				limit = maxWrite
			}
			n, failed := s.Write(buffer.Bytes)
			if pool.Put(buffer); failed != nil {
				err = failed
			}
			total += int64(n)
		}
		if err == io.EOF { //nolint:errorlint // readers return it bare
			return total, nil
		}
		if err != nil {
			return total, err
		}
	}
}

// SetWriteDeadline implements net.Conn.
func (s *Stream) SetWriteDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outflow.deadline = t
	s.wakeWriter()
	return nil
}
