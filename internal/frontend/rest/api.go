package rest

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/textfile"
)

// apiCall is one request of the JSON API.
type apiCall struct {
	admin.Operator
	ctx   context.Context
	w     http.ResponseWriter
	r     *http.Request
	grant keys.Grant
	kind  schema.Kind
	path  string
}

// API returns the handlers of the JSON API, by their patterns in an http.ServeMux.
func (h *Handler) API() map[string]http.Handler {
	const entity, rules = schema.EntitiesPath + "/{path...}", schema.RulesPath + "/{path...}"
	handlers := map[string]http.Handler{}
	for pattern, serve := range map[string]func(apiCall) error{
		"GET " + schema.EntitiesPath:  apiCall.listEntities,
		"POST " + schema.EntitiesPath: apiCall.createEntity,
		"GET " + entity:               apiCall.getEntity,
		"PATCH " + entity:             apiCall.updateEntity,
		"DELETE " + entity:            apiCall.deleteEntity,
		"GET " + rules:                apiCall.getRules,
		"POST " + rules:               apiCall.putRule,
		"PUT " + rules:                apiCall.putRule,
		"DELETE " + rules:             apiCall.deleteRule,
		"POST " + schema.TrialPath:    apiCall.tryRule,
		"POST " + schema.ApplyPath:    apiCall.apply,
		"GET " + schema.ExportPath:    apiCall.export,
		"GET " + schema.SummaryPath:   apiCall.summarise,
	} {
		handlers[pattern] = gate.Handler(func(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
			if call.Refusal != nil {
				return call.Refusal
			}
			answer := func(w http.ResponseWriter) error {
				return serve(apiCall{h.admin.As(call.Grant), r.Context(), w, r, call.Grant, schema.Kind(r.URL.Query().Get("kind")), r.PathValue("path")})
			}
			if strings.HasPrefix(pattern, "GET ") || pattern == "POST "+schema.ApplyPath {
				return h.tenantOf(call.Namespace).survey(w, r, answer)
			}
			return answer(w)
		})
	}
	return handlers
}

func (c apiCall) parameter(name string) string { return c.r.URL.Query().Get(name) }

// reply returns a function that answers with a result, unless there was an error.
func reply[T any](c apiCall, status int) func(T, error) error {
	return func(result T, err error) error {
		if err != nil {
			return err
		}
		return gate.WriteJSON(c.w, status, result)
	}
}

func (c apiCall) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (c apiCall) listEntities() error {
	return reply[[]schema.Entity](c, http.StatusOK)(c.List(c.ctx, c.kind, c.parameter("under"), 0, math.MaxInt))
}

func (c apiCall) createEntity() error {
	definition, err := gate.ReadJSON[schema.Definition](c.w, c.r)
	if err != nil {
		return err
	}
	return reply[schema.Entity](c, http.StatusCreated)(c.Create(c.ctx, definition))
}

func (c apiCall) getEntity() error {
	return reply[schema.Entity](c, http.StatusOK)(c.Get(c.ctx, c.kind, c.path))
}

func (c apiCall) updateEntity() error {
	changes, err := gate.ReadJSON[schema.Settings](c.w, c.r)
	if err != nil {
		return err
	}
	return reply[schema.Entity](c, http.StatusOK)(c.Update(c.ctx, c.kind, c.path, changes))
}

func (c apiCall) deleteEntity() error {
	if c.r.URL.Query().Has("ifEmpty") {
		return c.done(c.DeleteIfEmpty(c.ctx, c.kind, c.path))
	}
	return c.done(c.Delete(c.ctx, c.kind, c.path))
}

func (c apiCall) getRules() error {
	if c.r.URL.Query().Has("name") {
		return reply[schema.Rule](c, http.StatusOK)(c.Rule(c.ctx, c.path, c.parameter("name")))
	}
	return reply[[]schema.Rule](c, http.StatusOK)(c.Rules(c.ctx, c.path))
}

func (c apiCall) putRule() error {
	rule, err := gate.ReadJSON[schema.Rule](c.w, c.r)
	if err != nil {
		return err
	}
	if c.r.Method == http.MethodPut {
		return reply[schema.Rule](c, http.StatusOK)(rule, c.ReplaceRule(c.ctx, c.path, rule))
	}
	return reply[schema.Rule](c, http.StatusCreated)(rule, c.AddRule(c.ctx, c.path, rule))
}

func (c apiCall) deleteRule() error { return c.done(c.DeleteRule(c.ctx, c.path, c.parameter("name"))) }

func (c apiCall) tryRule() error {
	trial, err := gate.ReadJSON[schema.Trial](c.w, c.r)
	if err != nil {
		return err
	}
	return reply[schema.TrialResult](c, http.StatusOK)(trial.Run())
}

func (c apiCall) apply() error {
	// Rights are checked entity by entity; this spares reading a file for a key that has none.
	if !c.grant.Rights.Has(keys.Manage) {
		return c.grant.Allow(keys.Manage, c.grant.Path)
	}
	dryRun, err := strconv.ParseBool(c.parameter("dryRun"))
	if err != nil && c.r.URL.Query().Has("dryRun") {
		return fault.New(fault.Invalid, "dryRun must be true or false")
	}
	var manifest schema.Manifest
	err = gate.ReadBy(c.w, transferDeadline(textfile.MaxSize), func() (err error) {
		manifest, err = schema.ReadManifest(c.r.Body)
		return err
	})
	if err != nil {
		return err
	}
	return reply[[]schema.Change](c, http.StatusOK)(c.Apply(c.ctx, manifest, dryRun))
}

func (c apiCall) export() error {
	return reply[schema.Manifest](c, http.StatusOK)(c.Export(c.ctx, c.parameter("under")))
}

func (c apiCall) summarise() error {
	return reply[schema.Summary](c, http.StatusOK)(c.Summarise(c.ctx, c.parameter("under"), c.kind, c.parameter("search")))
}
