package port

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/socket"
)

// seating keeps a server's connections in a crowd. One that is hijacked leaves it. Until
// Charge says otherwise, a connection counts as the default namespace's.
type seating struct {
	callers *crowd.Crowd
	conns   sync.Map // net.Conn -> *seatedConn
}

type seatedConn struct {
	conn     net.Conn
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

// Charge counts a request's connection as the namespace's, if it has a seat.
func Charge(r *http.Request, namespace string) {
	if seated, found := r.Context().Value(seatKey{}).(*seatedConn); found {
		seated.seat.Charge(namespace)
	}
}

// Conn returns a request's connection if it has a seat, and otherwise nil.
func Conn(r *http.Request) net.Conn {
	if seated, found := r.Context().Value(seatKey{}).(*seatedConn); found {
		return seated.conn
	}
	return nil
}

// SeatRequest gives an HTTP/2 request a seat of its own while handler serves it.
func SeatRequest(callers *crowd.Crowd, namespace string, party crowd.Party, handler http.Handler, w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	var mu sync.Mutex // w may not be touched once this has returned
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		cancel()
	}()
	defer callers.Admit(namespace, party, func() {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() == nil {
			// The stream is reset first, so that no answer is made of the cancellation.
			control, longAgo := http.NewResponseController(w), time.Unix(1, 0)
			_ = control.SetWriteDeadline(longAgo)
			_ = control.SetReadDeadline(longAgo)
			cancel()
		}
	}).Leave()
	handler.ServeHTTP(w, r.WithContext(ctx))
}

func partyOf(conn net.Conn) crowd.Party { return crowd.Address(AddressOf(conn.RemoteAddr()).Addr()) }

func (s *seating) admit(conn net.Conn, cancel context.CancelFunc) *seatedConn {
	seated := &seatedConn{conn: conn, cancel: cancel, seat: s.callers.Admit(names.DefaultNamespace, partyOf(conn), func() {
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
