package agent

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/wire"
	"example.com/halfway/internal/wsconn"
	"example.com/halfway/relay"
)

const (
	// spliceTimeout is for a middlebox that swallows what it does not understand.
	spliceTimeout = 3 * time.Second
	// spliceRetry is how long after a fallback the spliced carrier is tried again.
	spliceRetry = 10 * time.Minute
	// webSocketBuffer is the size of the frames that the carrier is sent in.
	webSocketBuffer = 64 << 10
)

// Redeem implements Exchange.
func (s *Session) Redeem(ctx context.Context, ticket wire.Ticket, webSocket bool) (net.Conn, relay.Route, error) {
	c, err := s.await(ctx)
	if err != nil {
		return nil, relay.RouteNone, err
	}
	s.mu.Lock()
	webSocket = webSocket || time.Now().Before(s.noSpliceUntil)
	s.mu.Unlock()

	var blocked error
	if !webSocket {
		conn, err := s.node.TCP(ctx, c.address)
		if err != nil {
			return nil, relay.RouteNone, err
		}
		presenting, cancel := context.WithTimeout(ctx, spliceTimeout)
		defer cancel()
		if blocked = ticket.Present(presenting, conn); blocked == nil || errors.Is(blocked, wire.ErrTicketRefused) {
			return conn, relay.RouteSpliced, blocked
		}
	}
	text, _ := ticket.MarshalText() // never fails
	ws, err := s.node.WebSocket(ctx, websocket.Dialer{WriteBufferSize: webSocketBuffer}, c.address, wire.CarrierPath, http.Header{wire.TicketHeader: {string(text)}})
	if err != nil {
		return nil, relay.RouteNone, err
	}
	if blocked != nil {
		s.log.Info("only HTTP reaches the node; using the slower WebSocket carrier", "error", blocked)
		s.mu.Lock()
		s.noSpliceUntil = time.Now().Add(spliceRetry)
		s.mu.Unlock()
	}
	return wsconn.New(ws), relay.RouteWebSocket, nil
}
