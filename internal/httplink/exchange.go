package httplink

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/socket"
)

const (
	// smallBody is the length up to which a body is sent together with its head.
	smallBody = 2 << 10
	// lastRead is how long the rest of a body is awaited once the response is out.
	// Closing with it unread could lose the response.
	lastRead = time.Second
)

// Exchange is a request that net/http has accepted, on its way to a Transport.
type Exchange struct {
	Request

	w       http.ResponseWriter
	r       *http.Request
	conn    net.Conn // nil unless the exchange has one to itself
	control *http.ResponseController
	ctx     context.Context
	cancel  context.CancelCauseFunc
	body    callerBody

	stall    time.Duration
	writeDue *time.Timer // runs during a write
	answered atomic.Bool

	mu       sync.Mutex
	returned bool // the handler has, or its connection is no longer net/http's
}

// Accept takes over a request and its header. If stall is not 0, a caller is cut that
// for so long takes none of the response, or sends none of a body that is not a stream.
func Accept(w http.ResponseWriter, r *http.Request, uri string, origin Origin, stall time.Duration) *Exchange {
	x := &Exchange{w: w, r: r, control: http.NewResponseController(w), stall: stall}
	x.ctx, x.cancel = context.WithCancelCause(r.Context())
	if r.ProtoMajor == 1 {
		x.conn = port.Conn(r)
	}
	header := r.Header
	upgrade, trailers := upgradeOf(header), httpguts.HeaderValuesContainsToken(header["Te"], "trailers")
	DropHopHeaders(header)
	origin.Vouch(header)
	if upgrade != "" && r.ProtoMajor == 1 {
		header["Upgrade"] = []string{upgrade}
	}
	if trailers {
		header["Te"] = []string{"trailers"}
	}
	x.Request = Request{Method: r.Method, URI: uri, Host: origin.Host, Header: header, Length: r.ContentLength, Inform: x.inform}
	if x.Length == 0 {
		x.body.whole.Store(true)
		return x
	}
	if Announce(header, r.Trailer); len(r.Trailer) > 0 {
		x.Length = -1
	}
	x.body.exchange, x.Body = x, &x.body
	x.body.small = x.Length > 0 && x.Length <= smallBody && header["Expect"] == nil
	_ = x.control.EnableFullDuplex() // HTTP/2 always is
	return x
}

// Cut ends the exchange with a failure. It is safe at any time, and does not block.
func (x *Exchange) Cut(cause error) {
	x.cancel(cause)
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.returned {
		longAgo := time.Unix(1, 0)
		_ = x.control.SetReadDeadline(longAgo)
		_ = x.control.SetWriteDeadline(longAgo)
	}
}

func (x *Exchange) detach() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.returned = true
}

func (x *Exchange) stalled() { x.Cut(fault.New(fault.Timeout, "the caller stalled for %s", x.stall)) }

// watch starts or restarts a timer for the stall limit, which unwatch stops.
func (x *Exchange) watch(timer **time.Timer, expire func(*Exchange)) *time.Timer {
	if *timer != nil {
		(*timer).Reset(x.stall)
	} else if x.stall > 0 {
		*timer = time.AfterFunc(x.stall, func() { expire(x) })
	}
	return *timer
}

func unwatch(timer *time.Timer) {
	if timer != nil {
		timer.Stop()
	}
}

// Run relays the exchange. If there is no response, it has refuse write one. If the
// response is cut short, it aborts the handler, so that the caller can tell.
func (x *Exchange) Run(pool *socket.Pool, transport Transport, refuse func(http.ResponseWriter, error)) {
	defer x.cancel(nil)
	defer x.detach()
	defer x.body.finish()
	response, err := transport.RoundTrip(x.ctx, &x.Request)
	x.answered.Store(true)
	if x.r.ProtoMajor == 1 && !x.body.whole.Load() && (err != nil || response.Conn == nil) {
		x.w.Header().Set("Connection", "close") // the rest of the body may never be read
	}
	switch {
	case x.ctx.Err() != nil && err != nil:
		panic(http.ErrAbortHandler)
	case err != nil:
		refuse(x.w, gatewayFault(err))
	case response.Conn != nil:
		x.switchProtocols(response)
	default:
		x.respond(pool, response)
	}
}

// gatewayFault gives a failure to reach the target a code with a gateway's status.
func gatewayFault(err error) error {
	cause, found := errors.AsType[*fault.Error](err)
	switch {
	case !found:
		return fault.New(fault.TargetRefused, "the request was cut before the target answered; it may have been carried out")
	case cause.Code == fault.Timeout, cause.Code == fault.Busy, cause.Code == fault.TooLarge, cause.Code == fault.TargetRefused:
		return cause
	default:
		return fault.New(fault.NoListener, "the listener cannot be reached; check that `halfway expose` is running")
	}
}
