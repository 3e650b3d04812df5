package node

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/halfway/internal/frontend/post"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
)

func (n *Node) wireOneWay(context.Context) error {
	office := post.New(n.relay.rendezvous, n.relay.ends.consumer)
	n.spawn(office.Tidy)
	n.onDrain(office.Drain)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(gate.From(r).Rest) == 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
			n.routes.browse.ServeHTTP(w, r)
		} else {
			gate.Handler(office.Serve).ServeHTTP(w, r)
		}
	})
	n.routes.leaves[wire.KindOneWay], n.routes.leaves[wire.KindMulticast] = handler, handler
	n.routes.api.Handle("GET /$api/kind/{path...}", gate.Handler(n.serveKind))
	return errors.Join(
		n.metrics.Register(namespaceSeries{n.keys, "halfway_oneway_messages_total", "One-way and multicast messages posted to this node.", prometheus.CounterValue,
			func(namespace string) int64 { return office.Account(namespace).Sent.Load() }}),
		n.metrics.Register(namespaceSeries{n.keys, "halfway_oneway_dropped_total", "Copies of them that a slow or lost listener missed.", prometheus.CounterValue,
			func(namespace string) int64 { return office.Account(namespace).Dropped.Load() }}))
}

// serveKind tells a sender what lives at a name, or "", so that it can keep a
// one-way message from the node's sight.
func (n *Node) serveKind(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	path, err := names.Parse(r.PathValue("path"))
	if err == nil {
		err = call.Allow(keys.Send, path, "messages")
	}
	if err != nil {
		return err
	}
	var kind wire.Kind
	if leaf := n.tree.Lookup(r.Context(), call.Namespace, path); leaf != nil && leaf.Path.Equal(path) {
		kind = leaf.Kind
	}
	return gate.WriteJSON(w, http.StatusOK, kind)
}
