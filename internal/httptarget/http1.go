package httptarget

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"sync"
	"time"

	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/socket"
)

// conn is an HTTP/1.1 connection to the target, used for one exchange at a time.
type conn struct {
	net.Conn
	limited   io.LimitedReader // bounds a head
	in        *bufio.Reader
	out       *bufio.Writer
	timeout   time.Duration
	quiet     func() bool
	cut       func()
	idleSince time.Time

	mu       sync.Mutex
	awaiting bool // the head of the response
}

func (t *Target) connect(ctx context.Context, upgrade bool) (*conn, error) {
	if c := t.idle.take(); c != nil {
		return c, nil
	}
	protocols := []string{"h2", "http/1.1"}
	if upgrade {
		protocols = protocols[1:]
	}
	dialed, chosen, err := t.dial(ctx, protocols...)
	if err != nil {
		return nil, err
	}
	if chosen == "h2" {
		t.usesHTTP2.Store(true)
		_ = dialed.Close()
		return nil, errChoseHTTP2
	}
	c := &conn{Conn: dialed, limited: io.LimitedReader{R: dialed}, timeout: t.ResponseTimeout, quiet: quietCheck(dialed)}
	c.in, c.out, c.cut = bufio.NewReader(&c.limited), bufio.NewWriter(c), func() { socket.Cut(dialed) }
	return c, nil
}

// Write gives a target that takes nothing as long as one that says nothing.
func (c *conn) Write(b []byte) (int, error) {
	c.await(true)
	return c.Conn.Write(b)
}

// await starts or stops the response timeout, unless the response has begun.
func (c *conn) await(timed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var deadline time.Time
	if timed {
		deadline = time.Now().Add(c.timeout)
	}
	if c.awaiting && c.timeout > 0 {
		_ = c.SetReadDeadline(deadline)
	}
}

func (c *conn) setAwaiting(awaiting bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.awaiting = awaiting; !awaiting && c.timeout > 0 {
		_ = c.SetReadDeadline(time.Time{})
	}
}

func (t *Target) overHTTP1(ctx context.Context, request *httplink.Request) (_ *httplink.Response, err error) {
	upgrade := request.Header["Upgrade"] != nil
	c, err := t.connect(ctx, upgrade)
	if err != nil {
		return nil, err
	}
	body := &http1Body{target: t, conn: c, keep: context.AfterFunc(ctx, c.cut)}
	defer func() {
		if err != nil {
			_ = body.Close()
		}
	}()
	c.setAwaiting(true)
	writeHead(c.out, request, t.hostFor(request))
	if request.Body != nil {
		body.upload = httplink.StartUpload(func() error { return c.sendBody(&t.pool, request) })
	} else if err := c.out.Flush(); err != nil {
		return nil, err
	}
	if body.response, err = c.readResponse(request); err != nil {
		return nil, err
	}
	c.setAwaiting(false)
	header, status := body.response.Header, body.response.StatusCode
	if status == http.StatusSwitchingProtocols {
		if !upgrade || !body.upload.Complete() {
			return nil, errors.New("it switched protocols out of turn")
		}
		body.keep()
		return &httplink.Response{Status: status, Header: header, Conn: c.Conn, Early: httplink.Unread(c.in)}, nil
	}
	httplink.Announce(header, body.response.Trailer)
	body.ended = body.response.Body == http.NoBody
	return &httplink.Response{Status: status, Header: header, Body: body, Empty: body.ended}, nil
}

func (c *conn) readResponse(request *httplink.Request) (*http.Response, error) {
	defer func() { c.limited.N = math.MaxInt64 }()
	var like *http.Request // nil stands for any that may be answered with a body
	if request.Method == http.MethodHead {
		like = &http.Request{Method: http.MethodHead}
	}
	for range httplink.MaxInformational - 1 {
		c.limited.N = maxResponseHead
		response, err := http.ReadResponse(c.in, like)
		switch {
		case c.limited.N <= 0:
			return nil, errors.New("its response's header is larger than 128 KiB")
		case err != nil:
			return nil, err
		case response.StatusCode < http.StatusContinue:
			return nil, errors.New("its status is below 100")
		case response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols:
			return response, nil
		}
		request.Inform(response.StatusCode, response.Header)
	}
	return nil, errors.New("it sent too many informational responses")
}

type http1Body struct {
	target   *Target
	conn     *conn
	response *http.Response // its Body is never closed, which would read it to its end
	upload   *httplink.Upload
	keep     func() bool // stops the context from cutting the connection
	ended    bool
}

func (b *http1Body) Read(p []byte) (int, error) {
	n, err := b.response.Body.Read(p)
	b.ended = err == io.EOF
	return n, err
}

// Ready does not count what may be only the framing between chunks.
func (b *http1Body) Ready() bool {
	const framing = len("\r\n")
	return b.ended || b.conn.in.Buffered() > framing || httplink.BodyArrived(b.conn.Conn, b.target.At.Scheme == locator.HTTPS)
}

func (b *http1Body) Trailer() http.Header { return b.response.Trailer }

func (b *http1Body) Close() error {
	if b.keep() && b.ended && !b.response.Close && b.conn.in.Buffered() == 0 && b.upload.Complete() {
		b.target.idle.put(b.conn)
	} else {
		b.conn.cut()
	}
	return nil
}
