package relay

import (
	"cmp"
	"net"
	"time"

	"example.com/halfway/internal/socket"
)

// lastWords is how long data that came before a reset may take to be delivered.
const lastWords = time.Second

// Join copies between a stream and a connection until both directions have ended,
// and closes both. A half-close passes as a half-close and a failure as a reset.
func Join(s *Stream, conn net.Conn) error {
	socket.Arm(conn)
	conn = socket.Fast(conn)
	s.OnBreak(func() {
		_ = conn.SetReadDeadline(longAgo())
		_ = conn.SetWriteDeadline(time.Now().Add(lastWords))
	})
	delivered := make(chan error, 1)
	go func() {
		_, err := s.WriteTo(conn)
		if err == nil {
			// If the connection has failed meanwhile, the other direction will say so.
			_ = socket.CloseWrite(conn)
		} else {
			_ = s.SetWriteDeadline(time.Now().Add(lastWords))
			_ = conn.SetReadDeadline(time.Now().Add(lastWords))
		}
		delivered <- err
	}()
	_, err := s.ReadFrom(conn)
	if err == nil {
		err = s.CloseWrite()
	} else if _, _, unwritable := s.writable(); unwritable == nil {
		s.Reset(nil) // the connection failed, so nothing more can be delivered to it
	} else {
		_ = s.SetReadDeadline(time.Now().Add(lastWords))
		_ = conn.SetWriteDeadline(time.Now().Add(lastWords))
	}
	// The stream's own reason says more than the deadline that it set off.
	if err = cmp.Or(err, <-delivered); err != nil {
		s.mu.Lock()
		err = cmp.Or(s.broken, err)
		s.mu.Unlock()
		s.Reset(nil)
		socket.Reset(conn, err)
		return err
	}
	_ = s.Close()
	socket.Disarm(conn)
	return conn.Close()
}
