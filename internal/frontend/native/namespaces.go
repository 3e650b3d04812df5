package native

import (
	"net/http"
	"net/url"

	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
)

func (a *API) listNamespaces(w http.ResponseWriter, _ *http.Request, call *gate.Call) error {
	if err := call.Grant.AllowOperator(); err != nil {
		return err
	}
	list := a.Keys.Namespaces()
	for i, namespace := range list {
		list[i].Budget = namespace.Allowance()
		// A password may be in the user part or in the query.
		if list[i].Store = ""; namespace.Store != "" {
			if u, err := url.Parse(namespace.Store); err == nil {
				list[i].Store = u.Host + u.Path
			}
		}
	}
	return gate.WriteJSON(w, http.StatusOK, list)
}

func (a *API) createNamespace(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if err := call.Grant.AllowOperator(); err != nil {
		return err
	}
	spec, err := gate.ReadJSON[keys.Namespace](w, r)
	if err == nil && spec.Store != "" {
		err = a.CheckStore(r.Context(), spec.Store)
	}
	if err != nil {
		return err
	}
	namespace, key, err := a.Keys.CreateNamespace(r.Context(), call.Grant, spec)
	if err != nil {
		return err
	}
	a.record(call, "namespace created", namespace.Name)
	return gate.WriteJSON(w, http.StatusCreated, a.Issue(namespace.Name, key))
}

func (a *API) setBudget(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	changes, err := gate.ReadJSON[keys.Budget](w, r)
	if err == nil {
		err = a.Keys.SetBudget(r.Context(), call.Grant, r.PathValue("name"), changes)
	}
	if err != nil {
		return err
	}
	a.record(call, "namespace budget changed", r.PathValue("name"))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *API) deleteNamespace(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if err := a.Keys.DeleteNamespace(r.Context(), call.Grant, r.PathValue("name"), a.Erase); err != nil {
		return err
	}
	a.record(call, "namespace deleted", r.PathValue("name"))
	w.WriteHeader(http.StatusNoContent)
	return nil
}
