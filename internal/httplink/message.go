// Package httplink carries HTTP exchanges from callers to a listener's target. Both
// the node and the listener use it.
//
// An exchange runs in its caller's goroutine from end to end, which is why this is
// not httputil.ReverseProxy over http.Transport. Those also send some requests twice.
package httplink

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Request is an HTTP request of any version.
type Request struct {
	Method string
	URI    string // the path and query, as they were sent
	Host   string
	// Header has no hop-by-hop fields but Upgrade, Te and Trailer.
	Header http.Header
	// Length decides the framing, whatever Header says. It is -1 if unknown.
	Length int64
	Body   Body // nil if Length is 0
	// Inform is given each 1xx response but 101, until RoundTrip returns.
	Inform func(status int, header http.Header)
}

// Response is a final response. It has a Body, or with status 101 a Conn.
type Response struct {
	Status int
	Header http.Header
	Body   ResponseBody
	// Empty says that the response ended with its head. In gRPC that is not the same
	// as a body that turns out to be empty.
	Empty bool
	Conn  net.Conn
	Early []byte // what has been read from Conn beyond the head
}

// ResponseBody is closed to end the exchange.
type ResponseBody interface {
	Body
	io.Closer
}

// Body ends with io.EOF only if it is whole.
type Body interface {
	io.Reader
	// Ready reports that what came before is worth holding back for the next Read.
	Ready() bool
	// Trailer is valid after io.EOF.
	Trailer() http.Header
}

// Transport makes one attempt at a request. It may go on reading the request's body
// until the response's is closed. The end of ctx cuts the exchange.
type Transport interface {
	RoundTrip(ctx context.Context, request *Request) (*Response, error)
}

// Upload is a request's body being sent while the response is awaited.
type Upload struct {
	done chan struct{}
	err  error
}

// StartUpload runs send, which must end when its connection is closed and its body cut.
func StartUpload(send func() error) *Upload {
	u := &Upload{done: make(chan struct{})}
	go func() {
		defer close(u.done)
		u.err = send()
	}()
	return u
}

// Complete reports whether all was sent, allowing for an answer that overtook the
// return of the last write. A nil Upload is complete.
func (u *Upload) Complete() bool {
	const overtaken = 50 * time.Millisecond
	if u == nil {
		return true
	}
	select {
	case <-u.done:
		return u.err == nil
	default:
	}
	select {
	case <-u.done:
		return u.err == nil
	case <-time.After(overtaken):
		return false
	}
}

// Wait waits until the upload has ended, and says why if it was not whole.
func (u *Upload) Wait() error {
	if u == nil {
		return nil
	}
	<-u.done
	return u.err
}

// DropHopHeaders removes the fields that concern one connection alone.
func DropHopHeaders(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range [...]string{"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Te", "Transfer-Encoding", "Upgrade"} {
		delete(header, name)
	}
}

// upgradeOf returns the protocol that a request asks for, or "". After a change to
// another form of HTTP, the caller could send requests that nobody has checked.
func upgradeOf(header http.Header) string {
	if !httpguts.HeaderValuesContainsToken(header["Connection"], "Upgrade") {
		return ""
	}
	protocol := header.Get("Upgrade")
	for offer := range strings.SplitSeq(strings.ToLower(protocol), ",") {
		if name, _, _ := strings.Cut(strings.TrimSpace(offer), "/"); name == "h2c" || name == "h2" || name == "http" || name == "tls" {
			return ""
		}
	}
	return protocol
}

// Announce names the expected trailers in the header, from which net/http moves them.
func Announce(header, trailer http.Header) {
	for name := range trailer {
		header["Trailer"] = append(header["Trailer"], name)
	}
}

// Fixed returns a body that is in memory.
func Fixed(content []byte, trailer http.Header) ResponseBody {
	return fixedBody{bytes.NewReader(content), trailer}
}

type fixedBody struct {
	io.Reader
	trailer http.Header
}

func (fixedBody) Ready() bool            { return true }
func (b fixedBody) Trailer() http.Header { return b.trailer }
func (fixedBody) Close() error           { return nil }
