// Package httptarget is the listener's side of an HTTP endpoint: it makes each
// request of the target, once, and serves the consumers that speak HTTP themselves.
package httptarget

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/socket"
)

const (
	// RewriteHost, as Config.Host, stands for the target's own address.
	RewriteHost = "rewrite"

	maxResponseHead = 128 << 10
)

// Config describes a target.
type Config struct {
	At locator.Locator
	// Host replaces the caller's Host header, unless it is empty.
	Host string
	// TLS is for an https target. It may be nil.
	TLS *tls.Config
	// ResponseTimeout is 0 for none.
	ResponseTimeout time.Duration
	Log             *slog.Logger
}

// Target is an httplink.Transport to an HTTP server.
type Target struct {
	Config
	pool       socket.Pool
	idle       idleConns
	http2      *http.Transport
	usesHTTP2  atomic.Bool
	lastProbe  atomic.Int64 // when it last accepted a probe, in Unix nanoseconds
	complaints rate.Sometimes
}

// New returns a target without dialing it.
func New(config Config) (*Target, error) {
	if config.Host == RewriteHost {
		config.Host = config.At.Authority()
	}
	if !httpguts.ValidHostHeader(config.Host) {
		return nil, fault.New(fault.Invalid, "--host-header %.260q is not a host; write NAME, NAME:PORT or %s", config.Host, RewriteHost)
	}
	t := &Target{Config: config, complaints: rate.Sometimes{First: 10, Interval: time.Second}}
	t.usesHTTP2.Store(config.At.Scheme == locator.H2C)
	t.http2 = t.newHTTP2()
	return t, nil
}

// Close closes the connections that are idle.
func (t *Target) Close() {
	t.idle.closeOlder(0)
	t.http2.CloseIdleConnections()
}

// errChoseHTTP2 is from a dial that wanted HTTP/1.1.
var errChoseHTTP2 = errors.New("the target chose HTTP/2")

// dial offers the protocols if the target has TLS, and returns the one it chose.
func (t *Target) dial(ctx context.Context, protocols ...string) (_ net.Conn, chosen string, err error) {
	ctx, cancel := context.WithTimeout(ctx, locator.DialTimeout)
	defer cancel()
	conn, err := t.At.Dial(ctx)
	if err != nil {
		return nil, "", dialError{err}
	}
	if conn = socket.Fast(conn); t.At.Scheme != locator.HTTPS {
		return conn, "", nil
	}
	config := cmp.Or(t.TLS, &tls.Config{}).Clone()
	config.ServerName, _, _ = net.SplitHostPort(t.At.Address)
	config.NextProtos = protocols
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, "", dialError{err}
	}
	return secure, secure.ConnectionState().NegotiatedProtocol, nil
}

type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// Probe checks that a request could be made now.
func (t *Target) Probe(ctx context.Context) error {
	if !t.usesHTTP2.Load() {
		conn, err := t.connect(ctx, false)
		if err == nil {
			t.idle.put(conn)
		} else if !errors.Is(err, errChoseHTTP2) {
			return t.explain(ctx, err)
		}
	} else if now := time.Now(); now.Sub(time.Unix(0, t.lastProbe.Load())).Abs() > idleLife {
		conn, _, err := t.dial(ctx, "h2")
		if err != nil {
			return t.explain(ctx, err)
		}
		_ = conn.Close()
		t.lastProbe.Store(now.UnixNano())
	}
	return nil
}

// RoundTrip implements httplink.Transport.
func (t *Target) RoundTrip(ctx context.Context, request *httplink.Request) (response *httplink.Response, err error) {
	// HTTP/2 lets through what would be another request in HTTP/1.1.
	if !httpguts.ValidHeaderFieldName(request.Method) || !httpguts.ValidHostHeader(request.Host) || !strings.HasPrefix(request.URI, "/") {
		return plainResponse(http.StatusBadRequest, "The method, host or path is malformed."), nil
	}
	if request.Header["Upgrade"] == nil && t.usesHTTP2.Load() {
		err = errChoseHTTP2
	} else {
		response, err = t.overHTTP1(ctx, request)
	}
	if errors.Is(err, errChoseHTTP2) {
		response, err = t.overHTTP2(ctx, request)
	}
	if err != nil {
		return nil, t.explain(ctx, err)
	}
	if location := response.Header["Location"]; len(location) == 1 {
		location[0] = t.relocate(location[0], request)
	}
	return response, nil
}

func (t *Target) hostFor(request *httplink.Request) string {
	return cmp.Or(t.Host, request.Host, t.At.Authority())
}

// explain logs a failure, and words it for the caller, who is not told the target's address.
func (t *Target) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	what, told := "the target failed a request", fault.New(fault.TargetRefused, "the target gave no valid answer; it may have carried out the request")
	if _, undialed := errors.AsType[dialError](err); undialed {
		what, told = "the target refused a connection", fault.New(fault.TargetRefused, "the listener cannot connect to its target; check that the service is running")
		if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
			what = "the target's certificate is not trusted; pass --target-ca, or --target-insecure"
		}
	} else if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() {
		what, told = "the target was too slow", fault.New(fault.Timeout, "the target did not answer within %s; its listener's --response-timeout sets that", t.ResponseTimeout)
	}
	t.complaints.Do(func() { t.Log.Warn(what, "target", t.At.Address, "error", err) })
	return told
}

// plainResponse is the listener's own answer.
func plainResponse(status int, text string) *httplink.Response {
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Cache-Control": {"no-store"}}
	return &httplink.Response{Status: status, Header: header, Body: httplink.Fixed([]byte(text+"\n"), nil)}
}
