// Package rest is the broker over HTTP: Azure Service Bus's REST data plane with
// Halfway's extensions, and the JSON API. It passes the Atom admin API on to
// package atom.
package rest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/atom"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
)

// Handler serves the requests that Claims accepts.
type Handler struct {
	admin      *admin.Service
	atom       atom.Handler
	serving    context.Context
	routes     []route
	maxWaiting int64
	tenants    sync.Map // namespace -> *tenant
}

// New returns a Handler whose long polls end with serving. A namespace may have
// maxWaiting requests waiting: for a message, a session, room or their turn.
func New(serving context.Context, service *admin.Service, maxWaiting int64) *Handler {
	h := &Handler{admin: service, atom: atom.Handler{Admin: service}, serving: serving, routes: routes(), maxWaiting: maxWaiting}
	context.AfterFunc(serving, service.Keys.OnNamespaceChange(h.forgetDeleted))
	return h
}

// route is an operation of the data plane. In its pattern, * is any one segment.
type route struct {
	method  string
	pattern []string
	right   keys.Rights
	serve   func(*request) error
	forHubs bool
}

// routes lists the operations, of which the first that fits is taken.
func routes() []route {
	const get, post, put, remove = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete
	all := append(hubRoutes(), route{post, []string{"messages"}, keys.Send, (*request).send, true})
	add := func(right keys.Rights, method, pattern string, serve func(*request) error) {
		all = append(all, route{method, strings.Split(pattern, "/"), right, serve, false})
	}
	add(keys.Send, remove, "messages/scheduled/*", (*request).cancelScheduled)
	add(keys.Listen, get, "messages", (*request).peek)
	add(keys.Listen, post, "messages/purge", (*request).purge)
	add(keys.Listen|keys.Send, post, "messages/resubmit", (*request).resubmit)
	for _, within := range []string{"", "sessions/*/"} {
		add(keys.Listen, post, within+"messages/head", (*request).receive)
		add(keys.Listen, remove, within+"messages/head", (*request).receive)
		add(keys.Listen, post, within+"messages/settle", (*request).settleMany)
		add(keys.Listen, post, within+"messages/*", (*request).receiveDeferred)
		add(keys.Listen, remove, within+"messages/*", (*request).deleteByNumber)
	}
	add(keys.Listen, remove, "messages/*/*", (*request).deleteLock)
	add(keys.Listen, put, "messages/*/*", settling(schema.Abandon))
	add(keys.Listen, post, "messages/*/*", settling(schema.Renew))
	for _, action := range []schema.Action{schema.Defer, schema.DeadLetter, schema.Release} {
		add(keys.Listen, post, "messages/*/*/"+string(action), settling(action))
	}
	add(keys.Listen, get, "sessions", (*request).listSessions)
	add(keys.Listen, post, "sessions", (*request).acceptSession)
	add(keys.Listen, post, "sessions/*", (*request).renewSession)
	add(keys.Listen, remove, "sessions/*", (*request).closeSession)
	add(keys.Listen, get, "sessions/*/state", (*request).sessionState)
	add(keys.Listen, put, "sessions/*/state", (*request).setSessionState)
	add(keys.Listen, remove, "sessions/*/state", (*request).setSessionState)
	return all
}

func (r route) fits(method string, segments []string) bool {
	return r.method == method && slices.EqualFunc(r.pattern, segments, func(want, got string) bool {
		return want == "*" || strings.EqualFold(want, got)
	})
}

// operation is a request of the data plane, as its URL says.
type operation struct {
	*route
	path     names.Path // the entity's
	part     broker.Part
	suffix   []string // all that follows the entity's path
	segments []string // those that fit the route's pattern
}

// locate finds the operation that a request asks for, if it is one of the data plane's.
func (h *Handler) locate(r *http.Request, call *gate.Call) (op operation, found bool) {
	if call.Leaf != nil {
		op.path, op.suffix = call.Path, call.Rest
		if call.Leaf.Kind == schema.Topic && len(call.Rest) > 2 && strings.EqualFold(call.Rest[0], "subscriptions") {
			if subscription, err := broker.SubscriptionPath(call.Path, call.Rest[1]); err == nil {
				op.path, op.suffix = subscription, call.Rest[2:]
			}
		}
		if h.match(r.Method, &op) {
			return op, true
		}
	}
	if mayBeAdministration(r, call) {
		return op, false
	}
	// The entity is missing, so only the words of the data plane show where its path ends.
	const longestSuffix = 6
	all := slices.Concat(strings.Split(call.Path.String(), "/"), call.Rest)
	for end := len(all) - 1; end >= max(1, len(all)-longestSuffix) && !found; end-- {
		var err error
		op.path, err = names.Parse(strings.Join(all[:end], "/"))
		op.suffix = all[end:]
		found = err == nil && h.match(r.Method, &op)
	}
	return op, found
}

// mayBeAdministration reports whether a request could be about an entity whose
// name merely resembles an operation, such as shop/messages.
func mayBeAdministration(r *http.Request, call *gate.Call) bool {
	switch r.Method {
	case http.MethodPost:
		return false
	case http.MethodPut:
		return r.ContentLength != 0
	case http.MethodDelete:
		return call.Leaf != nil || r.URL.Query().Has("api-version") && !strings.EqualFold(call.Path.Base(), "head")
	default:
		return !r.URL.Query().Has("from")
	}
}

func (h *Handler) match(method string, op *operation) bool {
	op.part, op.segments = broker.Main, op.suffix
	if len(op.suffix) > 0 && strings.HasPrefix(op.suffix[0], "$") {
		for _, part := range [...]broker.Part{broker.DeadLetters, broker.TransferDeadLetters} {
			if words := strings.Split(part.Suffix()[1:], "/"); len(op.suffix) > len(words) && slices.EqualFunc(words, op.suffix[:len(words)], strings.EqualFold) {
				op.part, op.segments = part, op.suffix[len(words):]
			}
		}
	}
	for i := range h.routes {
		if op.route = &h.routes[i]; op.fits(method, op.segments) {
			return true
		}
	}
	return false
}

// Claims reports whether a request for an entity's name, or for a vacant one, is
// for the broker and not for the registry.
func (h *Handler) Claims(r *http.Request) bool {
	call, accept := gate.From(r), r.Header.Get("Accept")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead, r.URL.Query().Has("api-version"):
		return true
	case call.Leaf == nil:
		_, found := h.locate(r, call)
		return found
	case len(call.Rest) > 0:
		return true
	default:
		return call.Allow(keys.Manage, call.Path) == nil && !strings.Contains(accept, "json") && !strings.Contains(accept, "html")
	}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := gate.From(r)
	op, found := h.locate(r, call)
	if !found {
		h.serveAtom(w, r, call)
		return
	}
	x := request{Handler: h, operation: op, w: w, r: r, call: call, query: r.URL.Query()}
	if err := x.run(); err != nil {
		x.fail(err)
	}
}

func (h *Handler) serveAtom(w http.ResponseWriter, r *http.Request, call *gate.Call) {
	if call.Refusal != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		h.atom.ServeHTTP(w, r)
		return
	}
	err := h.tenantOf(call.Namespace).survey(w, r, func(w http.ResponseWriter) error {
		h.atom.ServeHTTP(w, r)
		return nil
	})
	if err != nil {
		atom.WriteError(w, atom.Status(err), err)
	}
}

func (x *request) run() error {
	if err := x.call.Allow(x.right, x.path, x.suffix...); err != nil {
		return err
	}
	var err error
	if x.broker, err = x.admin.Brokers.For(x.r.Context(), x.call.Namespace); err != nil {
		return err
	}
	if x.entity, err = x.broker.Entity(x.path); err != nil {
		return err
	}
	if x.entity.Kind() == broker.Hub && (!x.forHubs || x.part != broker.Main) {
		return errHubHasNoQueue(x)
	}
	x.source, x.tenant = x.entity.Source(x.part), x.tenantOf(x.call.Namespace)
	return x.serve(x)
}

// fail answers with the status that Azure's data plane would.
func (x *request) fail(err error) {
	status := map[fault.Code]int{
		fault.NotFound: http.StatusGone, fault.LockLost: http.StatusNotFound, fault.TooLarge: http.StatusForbidden, fault.Busy: http.StatusServiceUnavailable,
	}[fault.CodeOf(err)]
	if status = cmp.Or(status, atom.Status(err)); errors.Is(err, fault.Busy) || errors.Is(err, fault.Unavailable) {
		x.w.Header().Set("Retry-After", "1")
	}
	if strings.Contains(x.r.Header.Get("Accept"), "json") {
		gate.WriteError(withStatus{x.w, status}, err)
	} else {
		atom.WriteError(x.w, status, err)
	}
}

// withStatus answers with its own status, whatever it is told.
type withStatus struct {
	http.ResponseWriter
	status int
}

func (w withStatus) WriteHeader(int) { w.ResponseWriter.WriteHeader(w.status) }
