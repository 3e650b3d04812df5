// Package web serves HTTP endpoints to callers without an agent.
package web

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
	"example.com/halfway/rendezvous"
)

// Config is what a Handler needs.
type Config struct {
	Service  *rendezvous.Service
	Gate     *gate.Gate
	Consumer func(namespace string) *agent.Consumer
	Callers  *crowd.Crowd
	// Stall is how long a caller may hold up a body.
	Stall time.Duration
	// Vacant answers for a name at which nothing lives.
	Vacant http.Handler
}

// Handler serves the requests that lie at or beneath an HTTP endpoint.
type Handler struct {
	Config
	serving context.Context
	buffers socket.Pool

	mu    sync.Mutex
	pools map[poolKey]*pool
}

// New returns a handler that keeps streams between requests until serving ends.
func New(serving context.Context, config Config) *Handler {
	return &Handler{Config: config, serving: serving, pools: map[poolKey]*pool{}}
}

// AtDomain serves a request if its host is an endpoint's domain.
func (h *Handler) AtDomain(w http.ResponseWriter, r *http.Request) (taken bool) {
	host := h.Gate.HostOf(r)
	endpoint, known := h.Service.AtDomain(host)
	switch {
	case endpoint != nil:
		port.Charge(r, endpoint.Namespace)
		r = h.Gate.AdmitAt(r, endpoint.Namespace, endpoint.Path)
		h.serve(w, r, gate.From(r), "")
	case known:
		gate.WriteError(w, fault.New(fault.NotFound, "no listener is serving %s; start one with: halfway expose PATH TARGET --domain %[1]s", wire.HostOnly(host)))
	}
	return known
}

// ServeHTTP serves a request by the endpoint's name.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := gate.From(r)
	endpoint := h.Service.Endpoint(call.Namespace, call.Path)
	if endpoint == nil || !endpoint.Front.Public && !endpoint.Listed && !call.Grant.Covers(call.Path) && call.Allow(keys.Send, call.Path, call.Rest...) != nil {
		call.Address = h.Gate.Vacancy(r)
		h.Vacant.ServeHTTP(w, r)
		return
	}
	// The spelling matters to a browser, which matches cookies by it.
	prefix, asSent := strings.CutSuffix(r.URL.EscapedPath(), call.RawRest)
	if !asSent {
		prefix = call.Path.Escaped()
	}
	h.serve(w, r, call, prefix)
}

// admit returns the endpoint if the caller may reach it as it is now.
func (h *Handler) admit(call *gate.Call) (*rendezvous.Endpoint, error) {
	endpoint := h.Service.Endpoint(call.Namespace, call.Path)
	if endpoint == nil || endpoint.Kind != wire.KindHTTP {
		return nil, fault.New(fault.NoListener, "the listener has gone; check that `halfway expose` is running")
	}
	if !endpoint.Front.Public {
		if err := call.Allow(keys.Send, call.Path, call.Rest...); err != nil {
			return nil, err
		}
	}
	if !endpoint.Front.Admits(call.Caller.Addr()) {
		return nil, fault.New(fault.Forbidden, "your address, %s, is not among those that may call here; see --allow-ip", call.Caller.Addr())
	}
	return endpoint, nil
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request, call *gate.Call, prefix string) {
	endpoint, err := h.admit(call)
	if err == nil && r.Method == http.MethodConnect {
		err = fault.New(fault.NotAllowed, "CONNECT is not relayed; reach a TCP target with: halfway connect")
	}
	if err != nil {
		gate.WriteError(w, err)
		return
	}
	if prefix != "" && call.RawRest == "" && addSlash(w, r, call) {
		return
	}
	dropTokens(r.Header)
	origin := httplink.Origin{Caller: call.Caller.Addr(), Scheme: call.Scheme, Host: call.Host, Prefix: prefix}
	exchange := httplink.Accept(w, r, targetURI(r, call, prefix), origin, h.Stall)
	// An HTTP/1 request has its connection's seat, unless it takes the connection over.
	if r.ProtoMajor > 1 || r.Header["Upgrade"] != nil {
		defer h.Callers.Admit(call.Namespace, crowd.Address(call.Caller.Addr()), func() { exchange.Cut(fault.Busy) }).Leave()
	}
	if !endpoint.Front.Public {
		defer h.Gate.Keys.Watch(call.Grant, exchange.Cut)()
	}
	exchange.Run(&h.buffers, &route{h, call, prefix}, gate.WriteError)
}

// route is the way to one caller's endpoint.
type route struct {
	*Handler
	call   *gate.Call
	prefix string
}

// RoundTrip implements httplink.Transport.
func (t *route) RoundTrip(ctx context.Context, request *httplink.Request) (*httplink.Response, error) {
	channel, err := t.pool(t.call.Namespace, t.call.Path).take(ctx, t.open)
	if err != nil {
		return nil, err
	}
	response, err := channel.RoundTrip(ctx, request)
	if err == nil {
		confine(response.Header, t.prefix, request.URI)
	}
	return response, err
}

func (t *route) open(ctx context.Context) (*relay.Stream, error) {
	stream, err := t.Consumer(t.call.Namespace).Open(ctx, t.call.Path, wire.StreamHeader{Purpose: wire.PurposeHTTP})
	if err != nil {
		return nil, err
	}
	// Meanwhile a private listener may have taken the name.
	if _, err := t.admit(t.call); err != nil {
		stream.Reset(nil)
		return nil, err
	}
	return stream, nil
}
