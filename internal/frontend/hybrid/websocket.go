package hybrid

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// invite asks the listener to accept a WebSocket, and waits for it to dial.
func (l *listener) invite(ctx context.Context, target, id string, handshake http.Header, caller netip.AddrPort) reply {
	s := l.service
	headers := passedHeaders(handshake)
	// None is negotiated, and an offer that hyco-ws dislikes would end it.
	delete(headers, "Sec-Websocket-Extensions")
	for _, name := range [...]string{"Sec-WebSocket-Key", "Sec-WebSocket-Version", "Sec-WebSocket-Protocol"} {
		if value, ok := headers[http.CanonicalHeaderKey(name)]; ok {
			delete(headers, http.CanonicalHeaderKey(name))
			headers[name] = value
		}
	}
	m := s.arrange(l, actionAccept)
	id = cmp.Or(id, m.id)
	message := toListener{Accept: &acceptMessage{s.address(m, target, id), id, headers, remoteOf(caller)}}.frame()
	if len(message.Payload) > maxControl {
		s.take(m.id, m.action, nil)
		return reply{err: fault.New(fault.TooLarge, "the URL and headers are longer than the %d KiB that a listener takes; shorten them", maxControl>>10)}
	}
	l.tell(message)
	return s.await(ctx, m, acceptTimeout)
}

// serveWebSocket holds the sender's handshake until the listener has dialled.
func (l *listener) serveWebSocket(v *visit) error {
	answer := l.invite(v.ctx, v.target, v.id, v.r.Header, v.caller)
	if answer.response != nil {
		v.respond(answer.response)
	}
	if answer.socket == nil {
		return answer.err
	}
	if !slices.Contains(frames.Protocols(v.r.Header), answer.protocol) {
		answer.protocol = ""
	}
	sender, err := frames.Accept(v.w, v.r, answer.protocol, &l.service.pool)
	if err != nil {
		dismiss(answer.socket, frames.StatusGoingAway, "the sender has left")
		return nil
	}
	defer context.AfterFunc(v.ctx, func() {
		sender.Close()
		answer.socket.Close()
	})()
	var idle time.Duration
	if v.anonymous {
		idle = l.service.Idle
	}
	frames.Join(sender, answer.socket, idle)
	return nil
}

// join is relay.Join, cut short when ctx ends.
func join(ctx context.Context, stream *relay.Stream, conn net.Conn) {
	defer context.AfterFunc(ctx, func() {
		stream.Reset(context.Cause(ctx))
		socket.Cut(conn)
	})()
	_ = relay.Join(stream, conn) // both ends have been told
}

// sendToPort joins a WebSocket to an exposed TCP or UDP target.
func (s *Service) sendToPort(v *visit, call *gate.Call) error {
	header := wire.StreamHeader{Confirm: true, Source: v.caller}
	if call.Leaf.Kind == wire.KindDatagram {
		header.Purpose = wire.PurposeDatagrams
	}
	stream, err := s.Consumer(call.Namespace).Open(v.ctx, call.Path, header)
	if err != nil {
		return err
	}
	// The target cannot choose, and browsers fail unless one is chosen.
	sender, err := frames.Accept(v.w, v.r, append(frames.Protocols(v.r.Header), "")[0], &s.pool)
	if err != nil {
		stream.Reset(nil)
		return nil
	}
	if call.Leaf.Kind == wire.KindDatagram {
		joinFlow(v.ctx, datagram.NewConn(stream, s.Backlog(call.Namespace)), sender)
	} else {
		join(v.ctx, stream, sender.Stream())
	}
	return nil
}

// joinFlow passes each message as one datagram, both ways.
func joinFlow(ctx context.Context, flow net.Conn, sender *frames.Conn) {
	defer context.AfterFunc(ctx, sender.Close)()
	var replying sync.WaitGroup
	defer replying.Wait()
	defer sender.Close()
	defer flow.Close()
	replying.Go(func() {
		defer sender.Goodbye(frames.StatusGoingAway, "the flow has ended")
		for buffer := make([]byte, datagram.MaxSize); ; {
			n, err := flow.Read(buffer)
			if err != nil || sender.Send(frames.Frame{Opcode: frames.Binary, Payload: buffer[:n]}) != nil {
				return
			}
		}
	})
	for {
		var message []byte
		_, err := sender.NextMessage()
		if err == nil {
			message, err = sender.ReadAll(datagram.MaxSize)
		}
		if err != nil {
			sender.Goodbye(frames.StatusNormal, "")
			return
		}
		_, _ = flow.Write(message) // as with UDP, one that is too long or finds no room is lost
	}
}

// sendToHTTPTarget passes on a WebSocket as if it had come to the endpoint's own URL.
func (s *Service) sendToHTTPTarget(v *visit) {
	r := v.r.WithContext(v.r.Context())
	r.URL, r.RequestURI = new(*r.URL), v.target
	r.URL.RawPath, r.URL.RawQuery, _ = strings.Cut(v.target, "?")
	r.URL.Path, _ = url.PathUnescape(r.URL.RawPath) // it is made of what net/http has checked
	s.ServeTarget(v.w, r)
}

// serveConsumer gives the bytes of a consumer's stream to the listener, as a WebSocket.
func (l *listener) serveConsumer(ctx context.Context, stream *relay.Stream) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer l.service.whileKeyLasts(*l.grant.Load(), cancel)()
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	stream.OnBreak(giveUp)
	const keyLength = 16
	handshake := http.Header{"Sec-Websocket-Key": {base64.StdEncoding.EncodeToString([]byte(rand.Text()[:keyLength]))}, "Sec-Websocket-Version": {"13"}}
	switch answer := l.invite(waiting, l.path.Escaped(), "", handshake, netip.AddrPort{}); {
	case answer.socket != nil:
		stream.Confirm()
		join(ctx, stream, answer.socket.Stream())
	case answer.response != nil:
		stream.Reset(fault.New(fault.TargetRefused, "the listener of /%s rejected the connection with %d %.200q", l.path, answer.response.StatusCode, answer.response.Status))
	default:
		stream.Reset(answer.err)
	}
}
