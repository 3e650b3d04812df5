package testbed

import (
	"context"
	"net"
	"sync"
)

// ServeOn gives each of a listener's connections to handle, and closes it afterwards.
// When the test ends it closes them all and waits, so handle must end with its connection.
func ServeOn(t T, listener net.Listener, handle func(net.Conn)) {
	ctx, end := context.WithCancel(context.Background())
	var handlers sync.WaitGroup
	handlers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			handlers.Go(func() {
				defer stop()
				defer conn.Close()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		end()
		_ = listener.Close()
		handlers.Wait()
	})
}
