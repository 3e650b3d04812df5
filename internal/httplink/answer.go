package httplink

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/socket"
	"example.com/halfway/relay"
)

// Answer serves the node's requests on a stream, and closes it. It never closes an
// idle stream, on which a request may be on its way: that is left to the node.
func Answer(ctx context.Context, stream *relay.Stream, pool *socket.Pool, transport Transport) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() { _ = stream.Close() }()
	stream.OnBreak(cancel)
	frames := newFramer(stream, pool)
	inform := func(status int, header http.Header) {
		if frames.writeHead(head{verb: strconv.Itoa(status), header: header}) == nil {
			_ = frames.Flush() // the error sticks
		}
	}
	for {
		h, err := frames.readHead()
		if err != nil {
			return
		}
		request := &Request{Method: h.verb, URI: h.uri, Host: h.host, Header: h.header, Length: h.length, Inform: inform}
		var body *framedBody
		if h.length != 0 {
			body = &framedBody{frames: frames}
			request.Body = body
		}
		reusable := func() bool { return body == nil || body.ended.Load() }
		again := false
		response, err := transport.RoundTrip(ctx, request)
		switch {
		case err != nil:
		case response.Conn != nil:
			err = switchProtocols(stream, frames, response)
		default:
			again, err = frames.respond(response, reusable)
		}
		if err != nil {
			stream.Reset(err)
		}
		if !again {
			return
		}
	}
}

func (f *framer) respond(response *Response, reusable func() bool) (again bool, err error) {
	defer func() { _ = response.Body.Close() }()
	h := head{verb: strconv.Itoa(response.Status), length: -1, header: response.Header}
	if response.Empty {
		h.length = 0
	}
	if err := f.writeHead(h); err != nil {
		return false, err
	}
	if readErr, writeErr := Copy(f.pool, f, response.Body); readErr != nil || writeErr != nil {
		_ = f.Flush() // the caller gets what there was, and then the failure
		return false, cmp.Or(writeErr, fault.New(fault.TargetRefused, "the target cut its response short"))
	}
	end := frameLast
	if reusable() {
		end = frameEnd
	}
	err = f.end(end, response.Body.Trailer())
	return end == frameEnd && err == nil, err
}

func switchProtocols(stream *relay.Stream, frames *framer, response *Response) error {
	err := frames.writeHead(head{verb: strconv.Itoa(response.Status), header: response.Header})
	_, _ = frames.out.Write(response.Early) // the error sticks
	if err = cmp.Or(err, frames.Flush()); err != nil {
		socket.Reset(response.Conn, err)
		return err
	}
	return relay.Join(stream, response.Conn)
}
