package node

import (
	"context"
	"net/http"
	"strings"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// routes says which front end takes an HTTP request. The wiring fills it in
// before the node serves. Every handler can call gate.From.
type routes struct {
	// first sees a request before the gate does, and reports whether it took it.
	first []func(http.ResponseWriter, *http.Request) bool
	// reserved is by the first segment, in lower case: "$api", "$hc" and so on.
	reserved map[string]http.Handler
	// api is "$api", which the admin port serves too.
	api *http.ServeMux
	// leaves is by the kind of the leaf that the request lies at or beneath.
	leaves map[wire.Kind]http.Handler
	// vacant takes the rest. It starts as browse, and a front end may wrap it.
	vacant http.Handler
	// browse answers with a feed, or with the right refusal.
	browse http.Handler
	// admin is the admin port's.
	admin *http.ServeMux
	// counts gives the live figures of a leaf, by its kind.
	counts map[wire.Kind]func(ctx context.Context, namespace string, leaf *registry.Leaf) map[string]int64
}

func newRoutes() *routes {
	return &routes{
		reserved: map[string]http.Handler{}, api: http.NewServeMux(), admin: http.NewServeMux(),
		leaves: map[wire.Kind]http.Handler{},
		counts: map[wire.Kind]func(context.Context, string, *registry.Leaf) map[string]int64{},
	}
}

func (n *Node) wireNative(context.Context) error {
	browser := &native.Browser{Tree: n.tree, Counts: func(ctx context.Context, namespace string, leaf *registry.Leaf) map[string]int64 {
		if count := n.routes.counts[leaf.Kind]; count != nil {
			return count(ctx, namespace, leaf)
		}
		return nil
	}}
	n.api.Register(n.routes.api)
	n.routes.api.Handle(native.NamesPattern, n.withCounts(gate.Handler(browser.ServeJSON)))
	n.routes.reserved["$api"] = n.routes.api
	n.routes.browse = n.withCounts(gate.Handler(browser.Serve))
	n.routes.vacant = n.routes.browse
	return nil
}

// serveHTTP is the handler of the node's port.
func (n *Node) serveHTTP(w http.ResponseWriter, r *http.Request) {
	for _, take := range n.routes.first {
		if take(w, r) {
			return
		}
	}
	r = n.gate.Admit(r)
	call := gate.From(r)
	handler, payer := n.routes.pick(call), call.Namespace
	if call.Refusal != nil && call.Leaf == nil {
		payer = names.DefaultNamespace // a stranger can name any namespace, even one that does not exist
	}
	port.Charge(r, payer)
	// An HTTP/1 request has its connection's seat, and those that are relayed get one from their front end.
	if r.ProtoMajor == 1 || call.Leaf != nil && (call.Leaf.Kind == wire.KindHTTP || call.Leaf.Kind == wire.KindHybrid) {
		handler.ServeHTTP(w, r)
	} else {
		port.SeatRequest(n.public.callers, payer, crowd.Address(call.Caller.Addr()), handler, w, r)
	}
}

func (t *routes) pick(call *gate.Call) http.Handler {
	var handler http.Handler
	switch {
	case call.Leaf != nil:
		if handler = t.leaves[call.Leaf.Kind]; handler == nil && call.Leaf.Kind.IsEndpoint() {
			handler = t.browse
		}
	case call.Path.IsRoot() && len(call.Rest) > 0:
		handler = t.reserved[strings.ToLower(call.Rest[0])]
	}
	if handler == nil {
		return t.vacant
	}
	return handler
}
