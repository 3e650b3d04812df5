package httplink

import (
	"context"
	"maps"
	"net/http"

	"example.com/halfway/internal/socket"
	"example.com/halfway/relay"
)

func (x *Exchange) inform(status int, header http.Header) {
	if !x.r.ProtoAtLeast(1, 1) {
		return
	}
	// Early hints are links. Other fields would escape the rules for a response's.
	if links := header["Link"]; links != nil {
		x.w.Header()["Link"] = links
		defer delete(x.w.Header(), "Link")
	}
	if status != http.StatusContinue {
		defer unwatch(x.watch(&x.writeDue, (*Exchange).stalled))
		x.w.WriteHeader(status)
	}
}

func (x *Exchange) respond(pool *socket.Pool, response *Response) {
	defer func() { _ = response.Body.Close() }()
	DropHopHeaders(response.Header)
	header := x.w.Header()
	// Fields that are present and nil are not made up by net/http.
	header["Content-Type"], header["Content-Length"], header["Date"] = nil, nil, nil
	if maps.Copy(header, response.Header); x.r.ProtoMajor == 1 && header["Trailer"] != nil && !response.Empty {
		header["Content-Length"] = nil // trailers need chunks
	}
	x.w.WriteHeader(response.Status)
	out := callerSink{x, pool}
	if readErr, writeErr := Copy(pool, out, response.Body); readErr != nil || writeErr != nil {
		_ = out.Flush()
		x.abort()
	}
	for name, values := range response.Body.Trailer() {
		header[http.TrailerPrefix+name] = values
	}
	if !x.body.whole.Load() && !response.Empty {
		_ = out.Flush() // before the wait for the body
	}
}

func (x *Exchange) abort() {
	// HTTP/1.0 ends a body by closing, so only a reset shows that it is not whole.
	if !x.r.ProtoAtLeast(1, 1) {
		x.body.finish()
		if conn, _, err := x.control.Hijack(); err == nil {
			socket.Reset(conn, nil)
		}
	}
	panic(http.ErrAbortHandler)
}

type callerSink struct {
	x    *Exchange
	pool *socket.Pool
}

func (s callerSink) Write(b []byte) (int, error) {
	defer unwatch(s.x.watch(&s.x.writeDue, (*Exchange).stalled))
	if len(b) < smallRead/2 { // it goes no further than net/http's buffer
		return s.x.w.Write(b)
	}
	const gathered = 63 << 10 // a caller who stalls keeps this buffer
	return len(b), socket.GathererOf(s.x.conn).Gather(s.pool, min(len(b), gathered), func() error {
		_, err := s.x.w.Write(b)
		return err
	})
}

func (s callerSink) Flush() error {
	defer unwatch(s.x.watch(&s.x.writeDue, (*Exchange).stalled))
	return s.x.control.Flush()
}

func (x *Exchange) switchProtocols(response *Response) {
	x.detach()
	conn, buffered, err := x.control.Hijack()
	if err != nil {
		socket.Reset(response.Conn, nil)
		panic(http.ErrAbortHandler)
	}
	defer context.AfterFunc(x.ctx, func() {
		socket.Reset(response.Conn, nil)
		socket.Reset(conn, nil)
	})()
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = response.Header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	_, _ = buffered.Write(response.Early)
	// These fit in any connection's buffer, and if they fail the copy does too.
	_ = buffered.Flush()
	if early := Unread(buffered.Reader); len(early) > 0 {
		_, _ = response.Conn.Write(early)
	}
	// On the node the response came by a link, and on the listener the request did.
	if stream, onNode := response.Conn.(*relay.Stream); onNode {
		_ = relay.Join(stream, conn)
	} else {
		_ = relay.Join(conn.(*relay.Stream), response.Conn)
	}
}
