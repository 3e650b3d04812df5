package node

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"example.com/halfway/internal/audit"
	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/wire"
)

// DefaultMetricsEntities keeps a scrape to about a megabyte.
const DefaultMetricsEntities = 1000

// WatchConfig is about the audit log and the admin port.
type WatchConfig struct {
	AuditLog        string   // a file; empty for the node's own log
	AdminHosts      []string // further names by which browsers reach the admin port
	MetricsEntities uint     // how many entities have series of their own
}

func (n *Node) wireWatch(context.Context) error {
	refusals := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "halfway_refusals_total", Help: "Callers refused for their key or its rights, on any front end.",
	}, []string{"code"})
	for _, code := range []fault.Code{fault.Unauthorized, fault.Expired, fault.Forbidden} {
		refusals.WithLabelValues(string(code))
	}
	lost := prometheus.NewCounter(prometheus.CounterOpts{Name: "halfway_audit_lost_total", Help: "Lines that could not be written to the audit log's file."})
	n.metrics.MustRegister(refusals, lost)

	out := n.log.Handler()
	if name := n.config.Watch.AuditLog; name != "" {
		complain := rate.Sometimes{Interval: time.Minute}
		file, err := audit.OpenFile(name, func(err error) {
			lost.Inc()
			complain.Do(func() { n.log.Error("cannot write to the audit log", "error", err) })
		})
		if err != nil {
			return fault.New(fault.Invalid, "--audit-log: %w; name a file in a folder that exists and that this user may write to", err)
		}
		n.onClose(func() { _ = file.Close() })
		out = slog.NewJSONHandler(file, nil)
	}
	log := audit.New(out, func(code fault.Code) { refusals.WithLabelValues(string(code)).Inc() })
	n.audit = log.Logger()
	n.spawn(log.Run)
	return nil
}

// auditRefusal notes a request that has been answered, if the answer was a refusal.
// Every front end names the fault in a header, whatever the form of its body.
func (n *Node) auditRefusal(w http.ResponseWriter, r *http.Request) {
	code := fault.Code(w.Header().Get(wire.ErrorHeader))
	if code == "" || !fault.Refused(code) || cluster.Passed(r) {
		return // the node that the caller reached notes it
	}
	w.Header().Del(wire.ErrorHeader) // it has been sent; a front end that called another must not note it again
	call := gate.From(r)
	if call == nil {
		call = gate.From(n.gate.Admit(r))
	}
	cause := fault.New(code, "the key lacks the right or the path")
	if fault.CodeOf(call.Refusal) == code {
		cause = call.Refusal
	} else if call.Refusal != nil || code != fault.Forbidden {
		cause = fault.New(code, "the host name, origin, ticket or link is not accepted")
	}
	n.audit.Info("HTTP request refused", "method", r.Method, "path", r.URL.Path,
		"namespace", call.Namespace, "key", call.Grant.KeyName, "from", call.Caller.Addr(), "error", cause)
}

// auditRoutes has the refusals of every HTTP front end noted. It follows their wiring.
func (n *Node) auditRoutes() {
	for i, take := range n.routes.first {
		n.routes.first[i] = func(w http.ResponseWriter, r *http.Request) bool {
			defer n.auditRefusal(w, r)
			return take(w, r)
		}
	}
	for name, handler := range n.routes.reserved {
		n.routes.reserved[name] = n.audited(handler)
	}
	for kind, handler := range n.routes.leaves {
		n.routes.leaves[kind] = n.audited(handler)
	}
	n.routes.vacant, n.routes.browse = n.audited(n.routes.vacant), n.audited(n.routes.browse)
}

func (n *Node) audited(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r)
		n.auditRefusal(w, r)
	})
}
