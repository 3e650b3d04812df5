package atom

import (
	"errors"
	"fmt"
	"net/http"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
)

// Status is the one with which Azure reports err.
func Status(err error) int {
	if fault.Refused(err) {
		return http.StatusUnauthorized
	}
	return fault.CodeOf(err).HTTPStatus()
}

// WriteError answers in Azure's form.
func WriteError(w http.ResponseWriter, status int, err error) {
	w.Header().Set(wire.ErrorHeader, string(fault.CodeOf(err)))
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", sas.Scheme)
	}
	var d document
	d.element("Error", func() {
		d.number("Code", int64(status))
		d.text("Detail", err.Error())
	})
	_ = d.send(w, status, "application/xml;charset=utf-8")
}

// inAzuresWords starts a refusal as Azure does, since applications match on that.
func inAzuresWords(err error, method string, at resource) error {
	if !errors.Is(err, fault.Forbidden) {
		return err
	}
	if at.kind == schema.Subscription {
		operation := map[string]string{http.MethodGet: "Get", http.MethodPut: "CreateOrUpdate", http.MethodDelete: "Delete"}[method] + "Subscription"
		if at.list {
			operation = "EnumerateSubscriptions"
		}
		return fmt.Errorf("401 SubCode=40100: Unauthorized : Unauthorized access for '%s' operation: %w", operation, err)
	}
	words := map[string]string{
		http.MethodGet:    "Manage,EntityRead claims required for this operation.",
		http.MethodPut:    "Authorization failed for specified action: Manage,EntityWrite.",
		http.MethodDelete: "Authorization failed for specified action: Manage,EntityDelete.",
	}
	return fmt.Errorf("%s %w", words[method], err)
}
