package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
)

// relayParameters starts the names of those that are for the node: a token, and
// what Azure's senders add.
const relayParameters = "sb-hc-"

// targetURI returns the path and query for the target, byte for byte as they were sent.
func targetURI(r *http.Request, call *gate.Call, prefix string) string {
	path := call.RawRest
	// net/http escapes a path afresh if it has a character such as |.
	if sent, _, _ := strings.Cut(r.RequestURI, "?"); sent == r.URL.RawPath && httplink.Within(sent, prefix) {
		path = sent[len(prefix):]
	}
	if !strings.HasPrefix(path, "/") {
		path = "/"
	}
	if query := withoutTokens(r.URL.RawQuery); query != "" || r.URL.ForceQuery {
		return path + "?" + query
	}
	return path
}

func withoutTokens(query string) string {
	if !strings.Contains(query, relayParameters) && !strings.Contains(query, "%") {
		return query
	}
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		return strings.HasPrefix(name, relayParameters)
	}), "&")
}

// dropTokens leaves the target nothing with which it could act as its caller.
func dropTokens(header http.Header) {
	delete(header, "Servicebusauthorization") // gate.TokenHeader, as net/http spells it
	delete(header, wire.NamespaceHeader)
	if values := header["Authorization"]; slices.ContainsFunc(values, sas.IsToken) {
		if header["Authorization"] = slices.DeleteFunc(values, sas.IsToken); len(header["Authorization"]) == 0 {
			delete(header, "Authorization")
		}
	}
	// A page that was opened with a token in its address passes that on.
	for i, referer := range header["Referer"] {
		if page, query, _ := strings.Cut(referer, "?"); strings.Contains(query, gate.TokenParameter) {
			header["Referer"][i] = strings.TrimSuffix(page+"?"+withoutTokens(query), "?")
		}
	}
}

// addSlash redirects a browser from /PATH to /PATH/. Without the slash, a page's
// relative links and a service worker's scope would lie outside the endpoint.
func addSlash(w http.ResponseWriter, r *http.Request, call *gate.Call) (redirected bool) {
	if r.Header.Get("Sec-Fetch-Mode") != "navigate" && r.Header["Service-Worker"] == nil {
		return false
	}
	w.Header().Set("Location", strings.TrimSuffix(call.Path.Escaped()+"/?"+r.URL.RawQuery, "?"))
	w.WriteHeader(http.StatusTemporaryRedirect)
	return true
}
