package node

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/pprof" // served behind a key, never from the default mux
	"slices"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
)

// maxAdminCallers bounds the admin port's connections. They have seats of their own, so
// that a full node can still be watched.
const maxAdminCallers = 1024

func (n *Node) serveAdmin(context.Context) error {
	n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := n.routes.admin
	metrics := promhttp.HandlerFor(n.metrics, promhttp.HandlerOpts{})
	// On other addresses, scrapers come by names that the node cannot know.
	if addressOf(n.admin).IP.IsLoopback() {
		metrics = n.forKnownHosts(metrics)
	}
	mux.Handle("GET /metrics", metrics)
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
	n.serveCallers(n.admin, crowd.New(maxAdminCallers), n.audited(mux))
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

// forKnownHosts defeats DNS rebinding, in which a page reaches the admin port
// under a name of its author's.
func (n *Node) forKnownHosts(handler http.Handler) http.Handler {
	known := n.hostNames()
	for _, name := range n.config.Watch.AdminHosts {
		known = append(known, wire.HostOnly(name))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name := wire.HostOnly(r.Host); net.ParseIP(name) == nil && !slices.Contains(known, name) {
			gate.WriteError(w, fault.New(fault.Forbidden, "the admin port does not answer to the name %.100q; if it is yours, pass it to --admin-host", name))
			return
		}
		handler.ServeHTTP(w, r)
	})
}
