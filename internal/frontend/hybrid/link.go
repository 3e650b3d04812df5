package hybrid

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// A stream of these purposes carries one sender's request, as HTTP/1.1, from the
// node that authorised it. A listener that does not take its kind is not confirmed.
const (
	purposeRequest   wire.Purpose = "hybrid-request"
	purposeWebSocket wire.Purpose = "hybrid-websocket"

	traceHeader     = "Halfway-Hybrid-Id"
	anonymousHeader = "Halfway-Hybrid-Anonymous"
)

func (s *Service) openLink(v *visit, call *gate.Call, instance string) (*relay.Stream, error) {
	remote, release, err := s.Consumer(call.Namespace).Hold(call.Path)
	if err != nil {
		return nil, err
	}
	defer release()
	header := wire.StreamHeader{Purpose: purposeRequest, Confirm: true, Source: v.caller}
	if v.webSocket {
		header.Purpose = purposeWebSocket
	}
	return remote.OpenAt(v.ctx, instance, header)
}

// forward has the listener's node serve the visit.
func (v *visit) forward(stream *relay.Stream) error {
	defer context.AfterFunc(v.ctx, func() { stream.Reset(nil) })()
	request := &http.Request{Method: v.r.Method, URL: &url.URL{Opaque: v.target}, Host: v.r.Host, Header: maps.Clone(v.r.Header), ContentLength: v.r.ContentLength}
	request.Header.Del("Expect")
	request.Header.Set(traceHeader, url.QueryEscape(v.id))
	request.Header.Set(anonymousHeader, strconv.FormatBool(v.anonymous))
	request.Header["User-Agent"] = v.r.Header["User-Agent"] // so that none is made up
	var sending sync.WaitGroup
	defer sending.Wait()
	if request.ContentLength != 0 {
		body := v.startUpload()
		defer body.stop()
		_ = body.control.EnableFullDuplex() // HTTP/2 always is
		request.Body = io.NopCloser(body)
	}
	defer stream.Reset(nil)
	sending.Go(func() {
		// If it is the stream that failed, an answer may have come first.
		if request.Write(stream) != nil && v.r.Context().Err() != nil {
			stream.Reset(nil)
		}
	})

	in := bufio.NewReader(stream)
	response, err := http.ReadResponse(in, request)
	if err != nil {
		return fault.New(fault.NoListener, "the listener's node did not answer: %w", err)
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		_, response.Status, _ = strings.Cut(response.Status, " ")
		response.Header.Del("Connection")
		v.respond(response)
		return nil
	}
	sender, err := frames.Handshake(v.w, v.r, response.Header.Get("Sec-WebSocket-Protocol"))
	if err != nil {
		return nil // the sender has left
	}
	early, _ := in.Peek(in.Buffered())
	_, _ = sender.Write(early) // the next write notices
	join(v.ctx, stream, sender)
	return nil
}

// serveStream is the listener's agent.Handler.
func (l *listener) serveStream(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
	purpose := stream.Header().Purpose
	webSocket := purpose != purposeRequest
	switch {
	case purpose != wire.PurposePayload && (!peer.Node || webSocket && purpose != purposeWebSocket):
		stream.Reset(fault.New(fault.NotAllowed, "/%s is a Hybrid Connection; reach it with: halfway connect", l.path))
	case purpose == wire.PurposePayload && l.takes(ctx, true):
		l.serveConsumer(ctx, stream)
	case l.takes(ctx, purpose == purposeWebSocket):
		// To a consumer, a listener that takes only requests is a web server.
		stream.Confirm()
		l.service.inbox.Give(&linkedConn{socket.Prefixed{Conn: stream}, l, stream.Header()})
	default:
		stream.Reset(errUnable(fault.NotAllowed, l.path, webSocket))
	}
}

// linkedConn is a stream on which HTTP requests come for a listener.
type linkedConn struct {
	socket.Prefixed
	listener *listener
	header   wire.StreamHeader
}

type linkedKey struct{}

func (s *Service) serveLinks() {
	s.inbox = port.NewHandoff(agent.Addr(Segment))
	s.linked = &http.Server{
		Handler: http.HandlerFunc(s.serveLinked), ReadHeaderTimeout: idleTimeout, IdleTimeout: idleTimeout,
		ErrorLog:    slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return s.running },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, linkedKey{}, conn)
		},
	}
	go func() { _ = s.linked.Serve(s.inbox) }() // it returns at Close
}

func (s *Service) serveLinked(w http.ResponseWriter, r *http.Request) {
	conn, _ := r.Context().Value(linkedKey{}).(*linkedConn)
	l, v := conn.listener, &visit{w: w, r: r, ctx: r.Context(), webSocket: frames.IsUpgrade(r), target: r.RequestURI}
	if conn.header.Purpose == wire.PurposePayload {
		v.target = l.path.Escaped() + r.URL.RequestURI()
	} else {
		v.id, _ = url.QueryUnescape(r.Header.Get(traceHeader))
		v.caller, v.anonymous = conn.header.Source, r.Header.Get(anonymousHeader) == "true"
	}
	var err error
	if l.takes(v.ctx, v.webSocket) {
		err = l.serveVisit(v)
	} else {
		w.Header().Set("Connection", "close")
		err = errUnable(fault.NoListener, l.path, v.webSocket)
	}
	if err != nil {
		refuse(w, r, err)
	}
}
