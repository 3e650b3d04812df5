package node

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"example.com/halfway/internal/port"
)

// Limits on any HTTP caller. Bodies have no time limit here, since relayed ones
// may stream for days.
const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 128 << 10 // Azure allows 64 KB of message properties, which are headers
)

func (n *Node) servePort(context.Context) error {
	handoff := port.NewHandoff(n.listeners[0].Addr())
	n.port.HTTP = handoff.Give
	n.port.Plaintext = append([]netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}, n.config.AllowPlaintext...)
	n.serveOn(handoff, http.HandlerFunc(n.serveHTTP))
	for _, l := range n.listeners {
		n.onDrain(func(context.Context) { _ = l.Close() })
		n.spawn(func(context.Context) { n.port.Serve(n.serving, l) })
	}
	return nil
}

// serveOn serves HTTP until the node has drained.
func (n *Node) serveOn(l net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return n.running },
		ErrorLog:    slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
		Protocols:   new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	n.spawn(func(context.Context) { _ = server.Serve(l) }) // it returns when shut down
	n.onDrain(func(ctx context.Context) {
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	})
}
