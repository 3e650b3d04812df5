package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/httplink"
)

func FuzzWithoutTokens(f *testing.F) {
	f.Add("a=1&sb-hc-token=x&b=%zz")
	f.Add("sb%2Dhc-token=x&&")
	f.Fuzz(func(t *testing.T, query string) {
		got := withoutTokens(query)
		if values, _ := url.ParseQuery(got); values.Has(gate.TokenParameter) || got != query && !strings.Contains(query, "%") && !strings.Contains(query, relayParameters) {
			t.Errorf("%q became %q", query, got)
		}
	})
}

func FuzzConfineCookie(f *testing.F) {
	f.Add("a=1; Path=/; Domain=example.com")
	f.Add("a=1;PATH = /application;path=/app")
	f.Fuzz(func(t *testing.T, line string) {
		got := confineCookie(line, "/app", "/")
		if c, err := http.ParseSetCookie(got); err == nil && (c.Domain != "" || strings.HasPrefix(c.Path, "/") && !httplink.Within(c.Path, "/app")) {
			t.Errorf("%q became %q", line, got)
		}
	})
}
