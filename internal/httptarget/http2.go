package httptarget

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/locator"
)

// newHTTP2 returns a transport that takes every connection for plain HTTP/2, TLS
// being dial's business. It repeats only what a target says it has not begun.
func (t *Target) newHTTP2() *http.Transport {
	const idleTimeout = 90 * time.Second
	transport := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true, IdleConnTimeout: idleTimeout,
		ResponseHeaderTimeout: t.ResponseTimeout, MaxResponseHeaderBytes: maxResponseHead,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, chosen, err := t.dial(ctx, "h2", "http/1.1")
			if err == nil && t.At.Scheme == locator.HTTPS && chosen != "h2" {
				t.usesHTTP2.Store(false)
				_ = conn.Close()
				return nil, errChoseHTTP1
			}
			return struct{ net.Conn }{conn}, err
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return transport
}

// errChoseHTTP1 is from a target that has been replaced by one without HTTP/2.
var errChoseHTTP1 = errors.New("the target chose HTTP/1.1")

func (t *Target) overHTTP2(ctx context.Context, request *httplink.Request) (*httplink.Response, error) {
	address, err := url.ParseRequestURI(request.URI)
	if err != nil {
		return plainResponse(http.StatusBadRequest, "The path is malformed."), nil
	}
	address.Scheme, address.Host = "http", t.At.Address
	header := maps.Clone(request.Header)
	if header["User-Agent"] == nil {
		header["User-Agent"] = []string{""} // or net/http sends its own
	}
	var informing sync.Mutex
	returned := false
	out := (&http.Request{Method: request.Method, URL: address, Host: t.hostFor(request), Header: header, ContentLength: request.Length}).WithContext(
		httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			informing.Lock()
			defer informing.Unlock()
			if !returned {
				request.Inform(status, http.Header(header))
			}
			return nil
		}}))
	if request.Body != nil {
		out.Trailer = http.Header{}
		for _, name := range header["Trailer"] {
			out.Trailer[strings.TrimSpace(name)] = nil
		}
		out.Body = newHTTP2Upload(request.Body, out.Trailer)
	}
	delete(header, "Trailer")
	response, err := t.http2.RoundTrip(out)
	informing.Lock()
	returned = true
	informing.Unlock()
	if errors.Is(err, errChoseHTTP1) {
		return t.overHTTP1(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	httplink.Announce(response.Header, response.Trailer)
	empty := response.ContentLength == 0 && len(response.Trailer) == 0 || request.Method == http.MethodHead
	return &httplink.Response{Status: response.StatusCode, Header: response.Header, Body: &http2Body{response.Body, response, empty}, Empty: empty}, nil
}

// http2Upload is a request's body whose Close ends a Read in progress, which net/http
// waits for. The read beneath goes on until the stream or the caller ends.
type http2Upload struct {
	*io.PipeReader
	start func()
}

func newHTTP2Upload(body httplink.Body, trailer http.Header) *http2Upload {
	r, w := io.Pipe()
	return &http2Upload{r, sync.OnceFunc(func() {
		go func() {
			_, err := io.Copy(w, body)
			if err == nil {
				maps.Copy(trailer, body.Trailer())
			}
			_ = w.CloseWithError(err)
		}()
	})}
}

func (u *http2Upload) Read(p []byte) (int, error) {
	u.start()
	return u.PipeReader.Read(p)
}

type http2Body struct {
	io.ReadCloser
	response *http.Response
	empty    bool
}

func (b *http2Body) Ready() bool          { return b.empty }
func (b *http2Body) Trailer() http.Header { return b.response.Trailer }
