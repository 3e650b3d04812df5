package node

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"example.com/halfway/internal/crowd"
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
	n.port.HTTP, n.port.Greeting, n.port.Audit = handoff.Give, crowd.New(port.MaxGreeting), n.audit
	n.port.Plaintext = append([]netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}, n.config.AllowPlaintext...)
	n.serveCallers(handoff, n.public.callers, http.HandlerFunc(n.serveHTTP))
	for _, l := range n.listeners {
		n.onDrain(func(context.Context) { _ = l.Close() })
		n.spawn(func(context.Context) { n.port.Serve(n.serving, l) })
	}
	return nil
}

// serveCallers is serveOn for a port that strangers may reach. It seats their connections,
// and bounds net/http's wait for the rest of a body that nobody has read.
func (n *Node) serveCallers(l net.Listener, callers *crowd.Crowd, handler http.Handler) {
	n.runServer(l, port.SeatedServer(callers, func(w http.ResponseWriter, r *http.Request) {
		if handler.ServeHTTP(w, r); r.ContentLength != 0 && r.ProtoMajor == 1 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(headerTimeout))
		}
	}))
}

// serveOn serves HTTP until the node has drained.
func (n *Node) serveOn(l net.Listener, handler http.Handler) {
	n.runServer(l, &http.Server{Handler: handler})
}

func (n *Node) runServer(l net.Listener, server *http.Server) {
	server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = headerTimeout, idleTimeout, maxHeaderBytes
	server.BaseContext = func(net.Listener) context.Context { return n.running }
	server.ErrorLog = slog.NewLogLogger(n.log.Handler(), slog.LevelDebug)
	server.HTTP2 = &http.HTTP2Config{WriteByteTimeout: idleTimeout}
	server.Protocols = new(http.Protocols)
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
