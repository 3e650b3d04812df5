package gate

import (
	"context"
	"net/http"
	"strings"

	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
)

// AdmitAt is Admit for a request whose host name has chosen the leaf, so that all of
// its path lies beneath that.
func (g *Gate) AdmitAt(r *http.Request, namespace string, leaf names.Path) *http.Request {
	call := &Call{Namespace: namespace, Anonymous: true, Refusal: keys.ErrNoToken()}
	g.locateCaller(call, r)
	if token := Token(r); token != "" {
		call.Anonymous = false
		call.Grant, call.Refusal = g.Keys.Verify(r.Context(), namespace, token)
	}
	call.Address = Address{Leaf: g.Tree.Find(namespace, leaf), Path: leaf, RawRest: r.URL.EscapedPath()}
	if rest := strings.Trim(r.URL.Path, "/"); rest != "" {
		call.Rest = strings.Split(rest, "/")
	}
	return r.WithContext(context.WithValue(r.Context(), callKey{}, call))
}

// Vacancy returns the address that a request would have if nothing lived on its path.
func (g *Gate) Vacancy(r *http.Request) Address {
	return g.Locate(r.Context(), noNamespace, r.URL.EscapedPath())
}
