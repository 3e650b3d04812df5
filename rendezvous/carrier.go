package rendezvous

import (
	"io"
	"net"
	"net/http"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/wire"
	"example.com/halfway/internal/wsconn"
)

// ServeTicket takes a connection that began with a ticket.
func (s *Service) ServeTicket(conn net.Conn, ticket wire.Ticket) {
	err := s.Redeem(ticket, func() (net.Conn, error) {
		_, err := io.WriteString(conn, wire.TicketAccepted)
		if err != nil {
			_ = conn.Close()
		}
		return conn, err
	})
	if err != nil {
		s.Audit.Info("ticket refused", "from", conn.RemoteAddr().String(), "error", err)
		_, _ = io.WriteString(conn, wire.TicketRefused)
		_ = conn.Close()
	}
}

// ServeCarrier takes a request for the WebSocket carrier. Its ticket is its only
// credential. After an error nothing has been answered.
func (s *Service) ServeCarrier(w http.ResponseWriter, r *http.Request) error {
	var ticket wire.Ticket
	if ticket.UnmarshalText([]byte(r.Header.Get(wire.TicketHeader))) != nil {
		return errBadTicket()
	}
	return s.Redeem(ticket, func() (net.Conn, error) {
		ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return nil, err
		}
		return wsconn.New(ws), nil
	})
}
