package client

import (
	"context"
	"log/slog"
	"net"
	"sync"

	"example.com/halfway/internal/port"
)

// callers are the connections at a local address, and the goroutines that serve them.
type callers struct {
	ctx     context.Context // its end resets the connections
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func newCallers() *callers {
	c := &callers{}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// accept serves each connection in a goroutine of its own, until the listener is closed.
func (c *callers) accept(listener net.Listener, log *slog.Logger, serve func(net.Conn)) {
	for conn := range port.Accept(listener, log) {
		c.workers.Go(func() { serve(conn) })
	}
}

// drain waits until the connections end or ctx does, and resets those that are left.
func (c *callers) drain(ctx context.Context) {
	defer context.AfterFunc(ctx, c.cancel)()
	c.workers.Wait()
	c.cancel()
}
