package dial

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

const (
	maxErrorBody = 64 << 10
	// clockTolerance is above Date's resolution and any latency, and below holderLife.
	clockTolerance = time.Minute
)

// Do sends a request with the credentials added; its URL starts with Origin. Any
// status is returned as a response: see ResponseError.
func (n *Node) Do(r *http.Request) (*http.Response, error) {
	for {
		n.authorize(r.Header)
		response, err := n.client.Do(r)
		if failure, ok := errors.AsType[*url.Error](err); ok {
			if err = failure.Err; fault.CodeOf(err) == fault.Internal && r.Context().Err() == nil {
				err = fault.New(fault.Unavailable, "lost the connection to the node at %s: %w", n.address, err)
			}
		}
		if err != nil || !n.adoptClock(response) || r.Body != nil && r.GetBody == nil {
			return response, err
		}
		_ = response.Body.Close()
		if r = r.Clone(r.Context()); r.Body != nil {
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// adoptClock reports whether a token was refused because this machine's clock is
// wrong. Later tokens then go by the node's.
func (n *Node) adoptClock(response *http.Response) bool {
	if response == nil || response.StatusCode != http.StatusUnauthorized || n.connection.Token != "" {
		return false
	}
	nodeTime, err := http.ParseTime(response.Header.Get("Date"))
	offset := time.Until(nodeTime)
	return err == nil && (offset-time.Duration(n.clockOffset.Swap(int64(offset)))).Abs() > clockTolerance
}

// ResponseError returns nil for a successful response, and otherwise the fault in
// its body, which it reads.
func ResponseError(response *http.Response) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
	var failure fault.Error
	if json.NewDecoder(io.LimitReader(response.Body, maxErrorBody)).Decode(&failure) == nil && failure.Code != "" {
		return &failure
	}
	code := fault.Code(response.Header.Get(wire.ErrorHeader))
	if code != "" {
		return fault.New(code, "the node answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return fault.New(fault.Unavailable, "got %d %s from something that is not a Halfway node; check the address, and that any reverse proxy passes WebSockets",
		response.StatusCode, http.StatusText(response.StatusCode))
}

// Call sends in as JSON, unless it is nil, and decodes the answer. path is escaped
// and may have a query. Use struct{} for an answer that has no body.
func Call[Out any](ctx context.Context, n *Node, method, path string, in any) (out Out, err error) {
	var body io.Reader
	if in != nil {
		encoded, err := json.Marshal(in)
		if err != nil {
			return out, err
		}
		body = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, n.Origin()+path, body)
	if err != nil {
		return out, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	response, err := n.Do(request)
	if err != nil {
		return out, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := ResponseError(response); err != nil || response.StatusCode == http.StatusNoContent {
		return out, err
	}
	return out, json.NewDecoder(response.Body).Decode(&out)
}

// WebSocket opens path on the node at address, with the credentials added to
// header. dialer may set buffer sizes.
func (n *Node) WebSocket(ctx context.Context, dialer websocket.Dialer, address, path string, header http.Header) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for {
		// gorilla honours a context's deadline but not its cancellation.
		abandon := func() bool { return true }
		dialer.NetDialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := n.Secure(ctx, address)
			if err == nil {
				abandon = context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		}
		dialer.NetDialTLSContext = dialer.NetDialContext
		n.authorize(header)
		scheme, _, _ := strings.Cut(n.Origin(), ":")
		conn, response, err := dialer.DialContext(ctx, "ws"+strings.TrimPrefix(scheme, "http")+"://"+address+path, header) // it is in memory
		switch open := abandon(); {
		case err == nil && open:
			return conn, nil
		case err == nil:
			return nil, ctx.Err()
		case n.adoptClock(response):
		case response != nil && response.StatusCode/100 != 2:
			return nil, ResponseError(response)
		case fault.CodeOf(err) == fault.Internal:
			return nil, fault.New(fault.Unavailable, "cannot open a WebSocket to the node at %s: %w", address, err)
		default:
			return nil, err
		}
	}
}
