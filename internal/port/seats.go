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

type seatedConn struct {
	*crowd.Seat
	cancel   context.CancelFunc // of its requests
	hijacked atomic.Bool
}

type seatKey struct{}

// SeatedServer returns a server that keeps its connections in a crowd. One that is
// hijacked leaves it. Eviction cancels a connection's requests too, since net/http does
// not always notice that it has been closed.
func SeatedServer(callers *crowd.Crowd, handler http.HandlerFunc) *http.Server {
	var conns sync.Map // net.Conn -> *seatedConn
	return &http.Server{
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			ctx, cancel := context.WithCancel(ctx)
			seated := &seatedConn{cancel: cancel, Seat: callers.Admit(crowd.Address(AddressOf(conn.RemoteAddr()).Addr()), func() {
				socket.Reset(conn, nil)
				cancel()
			})}
			conns.Store(conn, seated)
			return context.WithValue(ctx, seatKey{}, seated)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			stored, _ := conns.Load(conn)
			switch seated, found := stored.(*seatedConn); {
			case !found:
			case state == http.StateClosed || state == http.StateHijacked:
				conns.Delete(conn)
				seated.Leave()
				if seated.hijacked.Store(state == http.StateHijacked); state == http.StateClosed {
					seated.cancel()
				}
			default:
				seated.Mark(state != http.StateActive)
			}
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
