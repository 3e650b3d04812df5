package servicebus

import (
	"context"
	"net/http"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/wsconn"
)

// ServeWebSocket is Serve for a request to /$servicebus/websocket.
func (s *Server) ServeWebSocket(ctx context.Context, w http.ResponseWriter, r *http.Request, host string) {
	upgrader := websocket.Upgrader{
		Subprotocols: []string{"AMQPWSB10", "amqp"},
		// Credentials travel inside the stream, so a page of another origin gains nothing.
		CheckOrigin: func(*http.Request) bool { return true },
	}
	if ws, err := upgrader.Upgrade(w, r, nil); err == nil { // else it has answered
		s.Serve(ctx, wsconn.New(ws), host)
	}
}
