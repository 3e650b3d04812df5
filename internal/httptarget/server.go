package httptarget

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

const (
	// partingTime is how long a draining listener lets consumers use the connections
	// that they keep. Closing one that is in steady use would fail a request.
	partingTime = 2 * time.Second

	headerTimeout  = time.Minute
	maxHeaderBytes = 128 << 10
)

// Server serves the streams of an HTTP endpoint.
type Server struct {
	target    *Target
	transport httplink.Transport
	handoff   *port.Handoff
	http      *http.Server
	vouched   sync.Map // holds the plain streams from the node, until net/http has them
}

type callerKey struct{}

type caller struct {
	link *relay.Link
	addr netip.Addr
}

// NewServer returns a server whose requests reach target through transport. Call Run.
func NewServer(target *Target, transport httplink.Transport) *Server {
	s := &Server{target: target, transport: transport, handoff: port.NewHandoff(&net.TCPAddr{})}
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.serveHTTP), ReadHeaderTimeout: headerTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(target.Log.Handler(), slog.LevelDebug), Protocols: new(http.Protocols),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			stream := conn.(*relay.Stream) // Serve hands over nothing else
			c := caller{link: stream.Link()}
			if _, found := s.vouched.LoadAndDelete(stream); found {
				c.addr = stream.Header().Source.Addr()
			}
			return context.WithValue(ctx, callerKey{}, c)
		},
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	return s
}

// Run returns once done is closed. draining is closed first.
func (s *Server) Run(draining, done <-chan struct{}) {
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.http.Serve(s.handoff) }) // it returns when closed
	ctx, cancel := context.WithCancel(context.Background())
	serving.Go(func() {
		select {
		case <-draining:
		case <-done:
		}
		select {
		case <-time.After(partingTime):
			_ = s.http.Shutdown(ctx)
		case <-done:
		}
	})
	<-done
	cancel()
	_ = s.http.Close()
	_ = s.handoff.Close()
	serving.Wait()
	s.target.Close()
}

// Serve takes a stream: the node's frames, or HTTP as a consumer's program speaks it.
func (s *Server) Serve(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
	header := stream.Header()
	if header.Purpose != wire.PurposePayload && (header.Purpose != wire.PurposeHTTP || !peer.Node) {
		stream.Reset(fault.New(fault.NotAllowed, "/%s is an HTTP endpoint; reach it over TCP", stream.LocalAddr()))
		return
	}
	if header.Confirm {
		if err := s.target.Probe(ctx); err != nil {
			stream.Reset(err)
			return
		}
		stream.Confirm()
	}
	if header.Purpose == wire.PurposeHTTP {
		httplink.Answer(ctx, stream, &s.target.pool, s.transport)
		return
	}
	if peer.Node {
		s.vouched.Store(stream, struct{}{})
	}
	s.handoff.Give(stream)
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	c, _ := r.Context().Value(callerKey{}).(caller)
	if c.link.Status().Draining {
		w.Header().Set("Connection", "close")
	}
	uri := r.RequestURI
	if !strings.HasPrefix(uri, "/") {
		uri = r.URL.RequestURI()
	}
	origin := httplink.Origin{Caller: c.addr, Scheme: "http", Host: r.Host}
	httplink.Accept(w, r, uri, origin, 0).Run(&s.target.pool, s.transport, func(w http.ResponseWriter, err error) {
		code := fault.CodeOf(err)
		w.Header().Set(wire.ErrorHeader, string(code))
		http.Error(w, err.Error(), code.HTTPStatus())
	})
}
