package frames

import (
	"errors"
	"io"
	"net"
)

// stream is a WebSocket as bytes, the way Azure's .NET client uses one.
type stream struct {
	net.Conn
	ws    *Conn
	ended error // the reader's
}

// Stream takes over c. It reads all messages as one stream of bytes, and writes
// binary ones. A close frame with a normal status is a half-close, either way.
func (c *Conn) Stream() net.Conn { return &stream{Conn: c.conn, ws: c} }

func (s *stream) Read(b []byte) (n int, err error) {
	for s.ended == nil && len(b) > 0 {
		if s.ws.remaining == 0 {
			_, s.ended = s.ws.nextFrame()
		} else if n, s.ended = s.ws.Read(b); n > 0 {
			return n, nil
		}
	}
	if closure, ok := errors.AsType[*Closure](s.ended); ok && closure.Status() == StatusNormal {
		return 0, io.EOF
	}
	return 0, s.ended
}

func (s *stream) Write(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	if err := s.ws.Send(Frame{Opcode: Binary, Payload: b}); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (s *stream) CloseWrite() error { return s.ws.SendClose(StatusNormal, "") }

// Close sends no close frame, so that without CloseWrite it reads as a failure.
func (s *stream) Close() error {
	s.ws.Close()
	return nil
}
