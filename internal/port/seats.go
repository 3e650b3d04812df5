package port

import (
	"net"
	"net/http"
	"sync"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/socket"
)

// Seat returns an http.Server's ConnState hook that keeps its connections in a crowd.
// One that is hijacked leaves it.
func Seat(callers *crowd.Crowd) func(net.Conn, http.ConnState) {
	var seats sync.Map // net.Conn -> *crowd.Seat
	return func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			seats.Store(conn, callers.Admit(crowd.Address(AddressOf(conn.RemoteAddr()).Addr()), func() { socket.Reset(conn, nil) }))
		}
		stored, _ := seats.Load(conn)
		seat, found := stored.(*crowd.Seat)
		switch {
		case !found:
		case state == http.StateClosed || state == http.StateHijacked:
			seats.Delete(conn)
			seat.Leave()
		default:
			seat.Mark(state != http.StateActive)
		}
	}
}
