// Package native is Halfway's own HTTP interface: the feeds of the registry, and
// the JSON API for keys and namespaces that the CLI and the console call.
package native

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
)

// API serves keys and namespaces.
type API struct {
	Keys *keys.Keyring
	// Host and CA go into connection strings and invites.
	Host  string
	CA    sas.Fingerprint
	CAPEM string
	Audit *slog.Logger
	// CheckStore vets the database that a new namespace is to be placed in.
	CheckStore func(ctx context.Context, url string) error
	// Erase removes a deleted namespace's records from the other tables.
	Erase func(*directory.Tx, string)
}

// Identity is what the node makes of a caller's credentials.
type Identity struct {
	Namespace string      `json:"namespace"`
	Key       string      `json:"key"`
	Rights    keys.Rights `json:"rights"`
	Path      names.Path  `json:"path"`
	Domains   []string    `json:"domains,omitempty"`
	Expires   time.Time   `json:"expires,omitzero"`
	Operator  bool        `json:"operator"`
	Node      string      `json:"node"`
}

// Authority is the certificate of the node's own CA.
type Authority struct {
	PEM string `json:"pem"`
}

// IssuedKey is a key with its current secret, in both forms that clients take.
type IssuedKey struct {
	keys.Key
	Namespace        string `json:"namespace"`
	ConnectionString string `json:"connectionString"`
	Invite           string `json:"invite"`
}

// Register adds the API's routes.
func (a *API) Register(mux *http.ServeMux) {
	for pattern, serve := range map[string]gate.Handler{
		"GET /$api/whoami":               a.whoami,
		"GET /$api/ca":                   a.authority,
		"GET /$api/keys":                 a.listKeys,
		"POST /$api/keys":                a.createKey,
		"GET /$api/keys/{name}":          a.changeKey("key revealed", a.Keys.Reveal),
		"POST /$api/keys/{name}/rotate":  a.changeKey("key rotated", a.Keys.Rotate),
		"POST /$api/keys/{name}/finish":  a.changeKey("key rotation finished", a.Keys.FinishRotation),
		"PATCH /$api/keys/{name}":        a.updateKey,
		"DELETE /$api/keys/{name}":       a.revokeKey,
		"GET /$api/namespaces":           a.listNamespaces,
		"POST /$api/namespaces":          a.createNamespace,
		"PATCH /$api/namespaces/{name}":  a.setBudget,
		"DELETE /$api/namespaces/{name}": a.deleteNamespace,
	} {
		mux.Handle(pattern, gate.Handler(func(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
			if call.Refusal != nil {
				return call.Refusal
			}
			return serve(w, r, call)
		}))
	}
}

// Issue writes out a key of the namespace.
func (a *API) Issue(namespace string, key keys.Key) IssuedKey {
	connection := sas.Connection{Host: a.Host, KeyName: keys.QualifiedName(namespace, key.Name), Secret: key.Secrets[0].Value}
	key.Secrets = nil
	return IssuedKey{key, namespace, connection.Encode(), sas.Invite{Connection: connection, CA: a.CA}.Encode()}
}

func (a *API) record(call *gate.Call, event, name string) {
	a.Audit.Info(event, "name", name, "namespace", call.Namespace, "key", call.Grant.KeyName, "from", call.Caller.Addr())
}

func (a *API) whoami(w http.ResponseWriter, _ *http.Request, call *gate.Call) error {
	g := call.Grant
	return gate.WriteJSON(w, http.StatusOK, Identity{g.Namespace, g.KeyName, g.Rights, g.Path, g.Domains, g.Expires, g.Operator, a.Host})
}

func (a *API) authority(w http.ResponseWriter, _ *http.Request, _ *gate.Call) error {
	return gate.WriteJSON(w, http.StatusOK, Authority{a.CAPEM})
}

func (a *API) listKeys(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	list, err := a.Keys.List(r.Context(), call.Grant)
	if err != nil {
		return err
	}
	return gate.WriteJSON(w, http.StatusOK, list)
}

func (a *API) createKey(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	spec, err := gate.ReadJSON[keys.Key](w, r)
	if err != nil {
		return err
	}
	key, err := a.Keys.Create(r.Context(), call.Grant, spec)
	if err != nil {
		return err
	}
	a.record(call, "key created", key.Name)
	return gate.WriteJSON(w, http.StatusCreated, a.Issue(call.Namespace, key))
}

func (a *API) updateKey(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	changes, err := gate.ReadJSON[keys.Changes](w, r)
	if err != nil {
		return err
	}
	key, err := a.Keys.Update(r.Context(), call.Grant, r.PathValue("name"), changes)
	if err != nil {
		return err
	}
	a.record(call, "key updated", key.Name)
	key.Secrets = nil
	return gate.WriteJSON(w, http.StatusOK, key)
}

func (a *API) changeKey(event string, change func(context.Context, keys.Grant, string) (keys.Key, error)) gate.Handler {
	return func(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
		key, err := change(r.Context(), call.Grant, r.PathValue("name"))
		if err != nil {
			return err
		}
		a.record(call, event, key.Name)
		return gate.WriteJSON(w, http.StatusOK, a.Issue(call.Namespace, key))
	}
}

func (a *API) revokeKey(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if err := a.Keys.Revoke(r.Context(), call.Grant, r.PathValue("name")); err != nil {
		return err
	}
	a.record(call, "key revoked", r.PathValue("name"))
	w.WriteHeader(http.StatusNoContent)
	return nil
}
