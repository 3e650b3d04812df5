package agent

import (
	"context"
	"net"

	"example.com/halfway/internal/socket"
	"example.com/halfway/relay"
)

// Join is relay.Join, and resets both sides if ctx ends first.
func Join(ctx context.Context, stream *relay.Stream, conn net.Conn) error {
	defer context.AfterFunc(ctx, func() {
		stream.Reset(nil)
		socket.Reset(conn, nil)
	})()
	return relay.Join(stream, conn)
}
