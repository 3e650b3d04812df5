package node

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"

	"example.com/halfway/internal/frontend/console"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/wire"
)

func (n *Node) wireConsole(context.Context) error {
	admin := addressOf(n.admin)
	address := admin.String()
	if admin.IP.IsUnspecified() {
		address = net.JoinHostPort(n.hosts[0].name, strconv.Itoa(admin.Port))
	}
	sessions := &console.Sessions{Keys: n.keys, Audit: n.audit, Node: n.id, Admin: address, PassTo: n.passTo}
	sessions.Register(n.routes.api)
	relay := &console.Relay{Service: n.relay.rendezvous, PublicBytes: n.relay.ends.traffic, Nodes: n.nodeIDs, PassTo: n.passTo}
	relay.Register(n.routes.api)
	n.routes.admin.Handle("/", n.forKnownHosts(console.Handler(http.HandlerFunc(n.serveConsoleData))))
	n.auditRoutes()
	return nil
}

func (n *Node) nodeIDs() (ids []string) {
	for _, member := range n.cluster.Members() {
		ids = append(ids, member.ID)
	}
	return ids
}

// serveConsoleData serves the JSON API and entities' messages, and never an
// endpoint, whose pages would then share the console's origin.
func (n *Node) serveConsoleData(w http.ResponseWriter, r *http.Request) {
	r = n.gate.Admit(r)
	call := gate.From(r)
	switch {
	case strings.HasPrefix(r.URL.Path, wire.APIPrefix):
		n.routes.reserved["$api"].ServeHTTP(w, r)
	case call.Refusal == nil && call.Leaf != nil && !call.Leaf.Kind.IsEndpoint():
		n.routes.pick(call).ServeHTTP(w, r)
	case call.Refusal != nil && !call.Anonymous:
		gate.WriteError(w, call.Refusal)
	default:
		gate.WriteError(w, console.ErrNotServed())
	}
}
