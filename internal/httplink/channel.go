package httplink

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"example.com/halfway/internal/socket"
	"example.com/halfway/relay"
)

const (
	// continueTimeout is how long a body waits for a target that ignores Expect.
	continueTimeout = time.Second
	// MaxInformational bounds the 1xx responses to one request.
	MaxInformational = 100
)

// Channel is the node's end of a stream of wire.PurposeHTTP. It is a Transport for one
// exchange at a time.
type Channel struct {
	Stream *relay.Stream
	frames *framer
	reuse  func(*Channel)
	cut    func()
}

// NewChannel calls reuse whenever an exchange has left the channel fit for another.
// Otherwise it closes the stream.
func NewChannel(stream *relay.Stream, pool *socket.Pool, reuse func(*Channel)) *Channel {
	return &Channel{Stream: stream, frames: newFramer(stream, pool), reuse: reuse, cut: func() { stream.Reset(nil) }}
}

// RoundTrip implements Transport.
func (c *Channel) RoundTrip(ctx context.Context, request *Request) (_ *Response, err error) {
	body := &channelBody{framedBody: framedBody{frames: c.frames}, channel: c, keep: context.AfterFunc(ctx, c.cut)}
	defer func() {
		if err != nil {
			_ = body.Close()
		}
	}()
	if err := c.frames.writeHead(head{request.Method, request.URI, request.Host, request.Length, request.Header}); err != nil {
		return nil, err
	}
	proceed := func(bool) {}
	if request.Body != nil {
		body.upload, proceed = c.upload(request)
		defer proceed(false)
	} else if err := c.frames.Flush(); err != nil {
		return nil, err
	}
	for range MaxInformational {
		h, err := c.frames.readHead()
		if err != nil {
			return nil, err
		}
		switch status, _ := strconv.Atoi(h.verb); {
		case status < http.StatusContinue || status > 999:
			return nil, errMalformed()
		case status == http.StatusContinue:
			proceed(true) // net/http tells the caller when the body is first read
		case status == http.StatusSwitchingProtocols:
			if request.Header["Upgrade"] == nil || !body.upload.Complete() {
				return nil, errMalformed()
			}
			body.keep()
			return &Response{Status: status, Header: h.header, Conn: c.Stream, Early: Unread(c.frames.in)}, nil
		case status < http.StatusOK:
			request.Inform(status, h.header)
		default:
			body.empty = h.length == 0
			return &Response{Status: status, Header: h.header, Body: body, Empty: body.empty}, nil
		}
	}
	return nil, errMalformed()
}

// upload sends the body. One that expects 100 waits for a word from proceed.
func (c *Channel) upload(request *Request) (_ *Upload, proceed func(wanted bool)) {
	expects, verdict := request.Header["Expect"] != nil, make(chan bool, 1)
	var once sync.Once
	return StartUpload(func() error {
		if expects {
			_ = c.frames.Flush() // the error sticks
			select {
			case wanted := <-verdict:
				if !wanted {
					return http.ErrBodyNotAllowed
				}
			case <-time.After(continueTimeout):
			}
		}
		readErr, writeErr := Copy(c.frames.pool, c.frames, request.Body)
		if readErr == nil && writeErr == nil {
			return c.frames.end(frameEnd, request.Body.Trailer())
		}
		if readErr != nil {
			c.cut() // after a failed write there may still be a response to read
		}
		return cmp.Or(readErr, writeErr)
	}), func(wanted bool) { once.Do(func() { verdict <- wanted }) }
}

type channelBody struct {
	framedBody
	channel *Channel
	upload  *Upload
	keep    func() bool // stops the context from cutting the stream
}

func (b *channelBody) Close() error {
	if b.keep() && b.ended.Load() && !b.last && b.upload.Complete() {
		b.channel.reuse(b.channel)
	} else {
		b.channel.cut()
	}
	return nil
}
