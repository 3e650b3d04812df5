// Package gate works out, once for every HTTP front end, who is calling and which
// name they address.
package gate

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// Where a token may be, besides Authorization.
const (
	TokenHeader    = "ServiceBusAuthorization"
	TokenParameter = "sb-hc-token"
)

// noNamespace is a name that no namespace can have.
const noNamespace = "-"

// Gate resolves requests.
type Gate struct {
	Keys *keys.Keyring
	Tree *registry.Tree
	// Hosts are the node's own names, without ports; NAMESPACE.HOST selects a tenant.
	Hosts []string
	// TrustedProxies are those whose X-Forwarded-* headers are believed.
	TrustedProxies []netip.Prefix
}

// Call is a request's caller and address.
type Call struct {
	Namespace string
	// Grant is the zero Grant unless a token was verified; Refusal then says why.
	Grant   keys.Grant
	Refusal error
	// Anonymous is set when there was no token at all.
	Anonymous bool

	Address

	Caller netip.AddrPort // the port is 0 behind a proxy
	Scheme string         // as the caller used it
	Host   string         // likewise
}

// Origin is the scheme and host that the caller used.
func (c *Call) Origin() string { return c.Scheme + "://" + c.Host }

// Allow is Grant.Allow, reporting a missing or bad token first.
func (c *Call) Allow(rights keys.Rights, path names.Path, rest ...string) error {
	if c.Refusal != nil {
		return c.Refusal
	}
	return c.Grant.Allow(rights, path, rest...)
}

type callKey struct{}

// From returns the Call of a request that Admit has returned.
func From(r *http.Request) *Call {
	call, _ := r.Context().Value(callKey{}).(*Call)
	return call
}

// Admit returns r with its Call attached. It refuses nothing: front ends do.
func (g *Gate) Admit(r *http.Request) *http.Request {
	call := &Call{}
	g.locateCaller(call, r)
	named := cmp.Or(strings.ToLower(r.Header.Get(wire.NamespaceHeader)), g.NamespaceOf(call.Host))
	if token := Token(r); token != "" {
		call.Grant, call.Refusal = g.Keys.Verify(r.Context(), named, token)
	} else {
		call.Anonymous, call.Refusal = true, keys.ErrNoToken()
	}
	call.Namespace = cmp.Or(call.Grant.Namespace, named, names.DefaultNamespace)
	if _, err := names.ParseNamespace(call.Namespace); err != nil {
		call.Namespace, call.Anonymous, call.Refusal = noNamespace, false, err
	}
	g.Aim(r.Context(), call, r.URL.EscapedPath())
	return r.WithContext(context.WithValue(r.Context(), callKey{}, call))
}

// NamespaceOf returns the namespace that a host name selects, or "". The name may
// have a port.
func (g *Gate) NamespaceOf(host string) string {
	host = wire.HostOnly(host)
	if label, parent, _ := strings.Cut(host, "."); slices.Contains(g.Hosts, parent) && !slices.Contains(g.Hosts, host) {
		return label
	}
	return ""
}

// Token returns the request's token, or "". An Authorization header of another
// scheme belongs to whatever the request is relayed to.
func Token(r *http.Request) string {
	if token := r.Header.Get(TokenHeader); token != "" {
		return token
	}
	if strings.Contains(r.URL.RawQuery, TokenParameter) {
		if token := r.URL.Query().Get(TokenParameter); token != "" {
			return token
		}
	}
	if token := r.Header.Get("Authorization"); sas.IsToken(token) {
		return token
	}
	return ""
}

// Handler is an http.Handler that reports its error in the native form.
type Handler func(w http.ResponseWriter, r *http.Request, call *Call) error

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r, From(r)); err != nil {
		WriteError(w, err)
	}
}

// ErrNoSuchName answers for a name that is absent, or hidden from the caller.
func ErrNoSuchName(path names.Path) error {
	return fault.New(fault.NotFound, "there is nothing at /%s that you may see; check the name with: halfway ls", path)
}
