package port

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/socket"
)

// seating keeps a server's connections in a crowd. One that is hijacked leaves it.
type seating struct {
	callers *crowd.Crowd
	conns   sync.Map // net.Conn -> *seatedConn
}

type seatedConn struct {
	seat     *crowd.Seat
	cancel   context.CancelFunc // of its requests
	hijacked atomic.Bool
}

type seatKey struct{}

// Seat returns the ConnState hook for a server whose requests are all brief.
func Seat(callers *crowd.Crowd) func(net.Conn, http.ConnState) {
	return (&seating{callers: callers}).follow
}

// SeatedServer returns a server with that hook, on which eviction also cancels a
// connection's requests: net/http does not always notice that it has been closed.
func SeatedServer(callers *crowd.Crowd, handler http.HandlerFunc) *http.Server {
	s := &seating{callers: callers}
	return &http.Server{
		ConnState: s.follow,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			ctx, cancel := context.WithCancel(ctx)
			return context.WithValue(ctx, seatKey{}, s.admit(conn, cancel))
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() {
				if seated := r.Context().Value(seatKey{}).(*seatedConn); seated.hijacked.Load() {
					seated.cancel()
				}
			}()
			handler(w, r)
		}),
	}
}

func (s *seating) admit(conn net.Conn, cancel context.CancelFunc) *seatedConn {
	seated := &seatedConn{cancel: cancel, seat: s.callers.Admit(crowd.Address(AddressOf(conn.RemoteAddr()).Addr()), func() {
		socket.Reset(conn, nil)
		cancel()
	})}
	s.conns.Store(conn, seated)
	return seated
}

func (s *seating) follow(conn net.Conn, state http.ConnState) {
	stored, _ := s.conns.Load(conn)
	switch seated, found := stored.(*seatedConn); {
	case !found && state == http.StateNew:
		s.admit(conn, func() {}).seat.Mark(true)
	case !found:
	case state == http.StateClosed || state == http.StateHijacked:
		s.conns.Delete(conn)
		seated.seat.Leave()
		if seated.hijacked.Store(state == http.StateHijacked); state == http.StateClosed {
			seated.cancel()
		}
	default:
		seated.seat.Mark(state != http.StateActive)
	}
}
