package hybrid

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
)

// serveRequest relays an HTTP request. One that is small goes on the control
// channel, and any other on a socket of its own.
func (l *listener) serveRequest(v *visit) error {
	s, r := l.service, v.r
	var body []byte
	// hyco-https holds back what it answers on the control channel until it has ended.
	small := !strings.Contains(r.Header.Get("Accept"), "text/event-stream") &&
		(r.ContentLength == 0 || r.ContentLength > 0 && r.ContentLength <= maxControl && l.speaksHTTP.Load())
	if small && r.ContentLength > 0 {
		body = make([]byte, r.ContentLength)
		if _, err := io.ReadFull(v.startUpload(), body); err != nil {
			return errCutShort(err)
		}
	}
	m := s.arrange(l, actionRequest)
	message := requestMessage{s.address(m, l.path.Escaped(), m.id), &Details{
		ID: m.id, Target: v.target, Method: r.Method, Headers: passedHeaders(r.Header), Body: r.ContentLength != 0, Remote: remoteOf(v.caller),
	}}
	via := "1.1 " + l.origin[strings.LastIndexByte(l.origin, '/')+1:]
	message.Headers["Via"] = strings.TrimPrefix(message.Headers["Via"]+", "+via, ", ")
	full := toListener{Request: &message}.frame()

	l.owing.RLock()
	switch small = small && len(full.Payload) <= maxControl/2; {
	case !small:
		l.tell(toListener{Request: &requestMessage{Address: message.Address}}.frame())
	case body != nil:
		l.tell(full, frames.Frame{Opcode: frames.Binary, Payload: body})
	default:
		l.tell(full)
	}
	answer := s.await(v.ctx, m, answerTimeout)
	l.owing.RUnlock()

	if answer.socket != nil {
		x := exchange{listener: l, visit: v, socket: answer.socket}
		defer x.close()
		if small {
			x.begin(nil, nil)
		} else {
			x.begin(&full, body)
		}
		answer.response, answer.err = x.response()
	}
	if answer.err == nil {
		answer.response.Header.Add("Via", via)
		v.respond(answer.response)
	}
	return answer.err
}

func errCutShort(cause error) error {
	return fault.New(fault.Invalid, "the request's body did not arrive whole: %w", cause)
}

// exchange is one request on a rendezvous socket. Azure's clients use none twice.
type exchange struct {
	*visit
	listener *listener
	socket   *frames.Conn

	// idle ends the exchange unless something moves.
	idle    *time.Timer
	life    context.Context
	fail    context.CancelCauseFunc
	unwatch func() bool
	sending sync.WaitGroup
}

// begin sends the request, unless it is nil, while the answer is awaited: a listener
// may answer before it has read all. body is nil unless it has been read already.
func (x *exchange) begin(request *frames.Frame, body []byte) {
	x.life, x.fail = context.WithCancelCause(x.ctx)
	x.unwatch = context.AfterFunc(x.life, x.socket.Close)
	x.idle = time.AfterFunc(idleTimeout, func() {
		x.fail(fault.New(fault.Timeout, "the listener of /%s was silent for %s", x.listener.path, idleTimeout))
	})
	switch {
	case request == nil:
	case x.r.ContentLength == 0:
		_ = x.socket.Send(*request) // the reader notices
	case body != nil:
		_ = x.socket.Send(*request, frames.Frame{Opcode: frames.Binary, Payload: body})
	default:
		_ = x.startUpload().control.EnableFullDuplex() // HTTP/2 always is
		x.sending.Go(func() { x.send(*request) })
	}
}

// send passes the body on as the fragments of one message.
func (x *exchange) send(request frames.Frame) {
	buffer := x.listener.service.pool.Get(maxControl)
	defer x.listener.service.pool.Put(buffer)
	// hyco-https refuses a message of many fragments, so only a stream goes as it comes.
	least := len(buffer.Bytes)
	if x.r.ContentLength < 0 {
		least = 1
	}
	more := x.socket.Send(request) == nil
	for op := frames.Binary; more; op = frames.Continuation {
		var filled int
		var err error
		for filled < least && err == nil {
			var n int
			n, err = x.upload.Read(buffer.Bytes[filled:])
			filled += n
			x.idle.Reset(idleTimeout)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			x.fail(errCutShort(err))
			return
		}
		more = x.socket.Send(frames.Frame{Opcode: op, More: err == nil, Payload: buffer.Bytes[:filled]}) == nil && err == nil
	}
}

func (x *exchange) response() (*http.Response, error) {
	var message fromListener
	var err error
	for message.Response == nil && err == nil {
		message, err = readMessage(x.socket)
	}
	var response *http.Response
	if err == nil {
		response, err = message.Response.response()
	}
	if cause := context.Cause(x.life); cause != nil {
		return nil, cause
	} else if err != nil {
		return nil, x.listener.errBadAnswer(err)
	}
	x.listener.speaksHTTP.Store(true)
	if message.Response.Body {
		response.Body, response.ContentLength = io.NopCloser(&download{exchange: x}), -1
	}
	return response, nil
}

// download is the body of an answer.
type download struct {
	*exchange
	begun bool
}

func (d *download) Read(b []byte) (int, error) {
	if d.idle.Reset(idleTimeout); !d.begun {
		if _, err := d.socket.NextMessage(); err != nil {
			return 0, err
		}
		d.begun = true
	}
	return d.socket.Read(b)
}

func (x *exchange) close() {
	if x.unwatch() {
		go dismiss(x.socket, frames.StatusNormal, "") // it takes a few seconds at most
	}
	if x.upload != nil {
		x.upload.stop()
	}
	x.sending.Wait()
	x.idle.Stop()
	x.fail(nil)
}
