package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strconv"
	"time"

	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/wait"
)

// The headers of a request that is passed on. They are believed only from a node.
const (
	callerHeader = "Halfway-Passed-Caller"
	schemeHeader = "Halfway-Passed-Scheme"
	hopsHeader   = "Halfway-Passed-Hops"
)

const (
	// maxHops allows one more than is needed, for a namespace that has just moved.
	maxHops = 2
	// takeoverTime is how long a caller is held while a dead owner is replaced.
	takeoverTime = evictAfter + 3*beatInterval
	retryPause   = 100 * time.Millisecond
)

type hopsKey struct{}

// Received returns a request from another node as that node had it, or nil if it is
// the other node's own.
func Received(r *http.Request) *http.Request {
	hops, err := strconv.Atoi(r.Header.Get(hopsHeader))
	if err != nil {
		return nil
	}
	r = r.WithContext(context.WithValue(r.Context(), hopsKey{}, hops))
	if r.RemoteAddr, r.TLS = r.Header.Get(callerHeader), nil; r.Header.Get(schemeHeader) == "https" {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	for _, header := range []string{callerHeader, schemeHeader, hopsHeader} {
		r.Header.Del(header)
	}
	return r
}

// Passed reports whether a request came through another node.
func Passed(r *http.Request) bool { return r.Context().Value(hopsKey{}) != nil }

// Pass has another node answer a request that has been through the gate, which may
// be a WebSocket's handshake. After an error nothing has been answered.
func (c *Cluster) Pass(node string, w http.ResponseWriter, r *http.Request) (err error) {
	hops, _ := r.Context().Value(hopsKey{}).(int)
	if hops >= maxHops {
		return fault.New(fault.Unavailable, "the namespace is moving between nodes; try again")
	}
	call := gate.From(r)
	proxy := httputil.ReverseProxy{
		Transport: c.peers.transport, BufferPool: &c.peers.buffers,
		ErrorLog:     slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) { err = failure },
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery, p.Out.Host = "https", node, p.In.URL.RawQuery, call.Host
			p.Out.Header.Set(callerHeader, call.Caller.String())
			p.Out.Header.Set(schemeHeader, call.Scheme)
			p.Out.Header.Set(hopsHeader, strconv.Itoa(hops+1))
		},
	}
	// The transport closes the body even if it never connects, and another try needs it.
	again := *r
	again.Body = io.NopCloser(r.Body)
	if proxy.ServeHTTP(w, &again); err != nil && !errors.Is(err, errNotReached) {
		return fault.New(fault.Unavailable, "lost the node that was answering, which may or may not have acted; try again")
	}
	return err
}

// AtOwner calls local if this node owns the namespace, and otherwise remote with the
// owner. While that cannot be reached, it waits for another to take over.
func (c *Cluster) AtOwner(ctx context.Context, namespace string, local func() error, remote func(node string) error) error {
	for deadline := time.Now().Add(takeoverTime); ; {
		owner, err := c.Owner(ctx, namespace)
		if err != nil {
			return err
		}
		if owner == c.Self.ID {
			// While it is being handed over, its successor is worth the short wait.
			if _, err = c.Lease(namespace); !errors.Is(err, errMoving) {
				return local()
			}
		} else if _, passed := ctx.Value(hopsKey{}).(int); passed && c.Directory.Refresh(ctx, nil) && c.Holder(namespace) != owner {
			continue // the sender knew more than this node did
		} else if err = remote(owner); !errors.Is(err, errNotReached) {
			return err
		}
		if time.Now().After(deadline) {
			return err
		}
		if !wait.Sleep(ctx, retryPause) {
			return err
		}
	}
}

// Call posts a request of this node's own to another, as JSON.
func Call[In any](ctx context.Context, c *Cluster, node, path string, in In) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+node+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.peers.transport.RoundTrip(request)
	if err != nil {
		return fault.New(fault.Unavailable, "no answer from another node: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	return dial.ResponseError(response)
}
