package node

import (
	"context"
	"io"
	"net/http"
	"net/http/pprof" // served behind a key, never from the default mux

	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
)

func (n *Node) serveAdmin(context.Context) error {
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := n.routes.admin
	mux.Handle("GET /metrics", promhttp.HandlerFor(n.metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !n.ready.Load() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /debug/pprof/", n.forOperators(pprof.Index))
	mux.Handle("GET /debug/pprof/profile", n.forOperators(pprof.Profile))
	mux.Handle("GET /debug/pprof/trace", n.forOperators(pprof.Trace))
	n.serveOn(n.admin, mux)
	return nil
}

// forOperators admits only keys that manage the whole default namespace, since a
// profile is about every tenant.
func (n *Node) forOperators(serve http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := gate.From(n.gate.Admit(r))
		err := call.Allow(keys.Manage, names.Path{})
		if err == nil && call.Namespace != names.DefaultNamespace {
			err = call.Grant.AllowOperator()
		}
		if err != nil {
			gate.WriteError(w, err)
			return
		}
		serve(w, r)
	})
}
