package node

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
)

// NodesPath answers the operator's GET with the cluster's nodes.
const NodesPath = wire.APIPrefix + "nodes"

// What one node asks of another.
const (
	deliverPath = "/deliver"
	probePath   = "/probe"
	applyPath   = "/apply"
)

type clusterPart struct {
	*cluster.Cluster
	// calls serves the other nodes' own requests.
	calls  *http.ServeMux
	stores *furtherStores
}

func (n *Node) wireCluster(ctx context.Context) error {
	address, err := n.advertised()
	if err != nil {
		return err
	}
	joined, err := cluster.Join(ctx, cluster.Config{
		Self:      cluster.Member{ID: n.id, Host: n.Host(), Address: address, Version: n.config.Version, Started: time.Now().UTC()},
		Directory: n.directory, Authority: n.authority, Shared: n.config.StoreURL != "", Log: n.log,
	})
	if err != nil {
		return err
	}
	n.cluster = clusterPart{joined, http.NewServeMux(), &furtherStores{main: n.store, log: n.log}}
	n.onClose(n.cluster.stores.close)
	n.onClose(joined.Close)

	n.port.TLS.GetConfigForClient = joined.ConfigForPeer
	handoff := port.NewHandoff(n.listeners[0].Addr())
	// Wrapped, or net/http would drop it for its unknown ALPN name.
	n.port.Other[cluster.ProtocolHTTP] = func(conn *tls.Conn) { handoff.Give(&socket.Prefixed{Conn: conn}) }
	n.serveOn(handoff, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if passed := cluster.Received(r); passed != nil {
			n.serveHTTP(w, passed)
		} else {
			n.cluster.calls.ServeHTTP(w, r)
		}
	}))

	n.routes.api.Handle("GET "+NodesPath, gate.Handler(n.listNodes))
	return nil
}

// advertised is where the other nodes reach this one: by default its listening
// address or, if that is every interface, the one that leads to the database.
func (n *Node) advertised() (string, error) {
	listening := addressOf(n.listeners[0])
	if n.config.Advertise != "" {
		hosts, err := parseHosts([]string{n.config.Advertise}, listening.Port)
		if err != nil {
			return "", fault.New(fault.Invalid, "--advertise %q is not HOST or HOST:PORT", n.config.Advertise)
		}
		return hosts[0].String(), nil
	}
	if !listening.IP.IsUnspecified() {
		return listening.String(), nil
	}
	ip := "127.0.0.1"
	if u, err := url.Parse(n.config.StoreURL); err == nil && u.Host != "" {
		first, _, _ := strings.Cut(u.Host, ",")
		// Connecting a UDP socket only looks up the route.
		if route, err := net.Dial("udp", net.JoinHostPort(wire.HostOnly(first), "5432")); err == nil {
			ip = wire.HostOnly(route.LocalAddr().String())
			_ = route.Close()
		}
	}
	return net.JoinHostPort(ip, strconv.Itoa(listening.Port)), nil
}

func (n *Node) listNodes(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if call.Refusal != nil {
		return call.Refusal
	}
	if err := call.Grant.AllowOperator(); err != nil {
		return err
	}
	n.directory.Refresh(r.Context(), nil)
	members := n.cluster.Members()
	n.cluster.MarkUnreachable(r.Context(), members)
	if !n.cluster.Shared {
		for _, namespace := range n.keys.Namespaces() {
			members[0].Namespaces = append(members[0].Namespaces, namespace.Name)
		}
	}
	return gate.WriteJSON(w, http.StatusOK, members)
}

// answer serves one kind of request from the other nodes.
func answer[In any](n *Node, path string, serve func(context.Context, In) error) {
	n.cluster.calls.Handle("POST "+path, gate.Handler(func(w http.ResponseWriter, r *http.Request, _ *gate.Call) error {
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			return err
		}
		return serve(r.Context(), in)
	}))
}

// passTo has the node with that id answer a request, which may be a WebSocket's handshake.
func (n *Node) passTo(node string, w http.ResponseWriter, r *http.Request) {
	err := fault.New(fault.Forbidden, "the address is of a node that is unknown or has stopped")
	if n.cluster.Alive(node) || n.directory.Refresh(r.Context(), nil) && n.cluster.Alive(node) {
		err = n.cluster.Pass(node, w, r)
	}
	if err != nil {
		gate.WriteError(w, err)
	}
}

// atBroker wraps every HTTP handler that needs its namespace's broker.
func (n *Node) atBroker(handler http.Handler) http.Handler {
	return gate.Handler(func(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
		local := func() error {
			handler.ServeHTTP(w, r)
			return nil
		}
		if call.Refusal != nil {
			return local() // any node can refuse
		}
		return n.cluster.AtOwner(r.Context(), call.Namespace, local, func(owner string) error { return n.cluster.Pass(owner, w, r) })
	})
}

// withCounts wraps a GET of the registry, whose counts only the namespace's owner
// has. If that does not answer, the names are still served.
func (n *Node) withCounts(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := gate.From(r)
		owner := n.cluster.Holder(call.Namespace)
		if r.Method != http.MethodGet || call.Refusal != nil || owner == "" || owner == n.id || n.cluster.Pass(owner, w, r) != nil {
			handler.ServeHTTP(w, r)
		}
	})
}
