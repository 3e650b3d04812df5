package httplink

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"example.com/halfway/internal/socket"
)

// bursts is a body that arrives in bursts, each of which is read in pieces of 1,000 bytes.
type bursts struct {
	rest   [][]byte
	paused bool
	end    error
	log    *[]string
}

func (b *bursts) Ready() bool        { return !b.paused }
func (*bursts) Trailer() http.Header { return nil }

func (b *bursts) Read(p []byte) (int, error) {
	if b.paused {
		*b.log = append(*b.log, "wait")
	}
	n := copy(p[:min(len(p), 1000)], b.rest[0])
	b.rest[0] = b.rest[0][n:]
	if b.paused = len(b.rest[0]) == 0; b.paused {
		if b.rest = b.rest[1:]; len(b.rest) == 0 {
			return n, b.end
		}
	}
	return n, nil
}

type loggedSink struct {
	bytes.Buffer
	log *[]string
}

func (s *loggedSink) Write(b []byte) (int, error) {
	*s.log = append(*s.log, fmt.Sprint(len(b)))
	return s.Buffer.Write(b)
}

func (s *loggedSink) Flush() error {
	*s.log = append(*s.log, "flush")
	return nil
}

func TestCopyJoinsWhatHasArrivedAndHoldsNothingWhileItWaits(t *testing.T) {
	for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
		var log []string
		content := bytes.Repeat([]byte("0123456"), (10_000+largeRead+507)/7+1)[:10_000+largeRead+507]
		from := &bursts{rest: [][]byte{content[:10_000], content[10_000 : len(content)-7], content[len(content)-7:]}, end: end, log: &log}
		to := &loggedSink{log: &log}
		readErr, writeErr := Copy(new(socket.Pool), to, from)
		if want := []string{"10000", "flush", "wait", fmt.Sprint(largeRead), "500", "flush", "wait", "7"}; !slices.Equal(log, want) {
			t.Errorf("did %q, and not %q", log, want)
		}
		if whole := errors.Is(end, io.EOF); !bytes.Equal(to.Bytes(), content) || writeErr != nil || (readErr == nil) != whole {
			t.Errorf("with %v at the end: %d bytes, %v, %v", end, to.Len(), readErr, writeErr)
		}
	}
}
