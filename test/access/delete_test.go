package access_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
)

func TestDeleteSparesAMessageThatArrivesAfterItLooked(t *testing.T) {
	w := newWorld(t)
	operator, token := w.node.Operator, w.node.Operator.Token("/")
	node := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: w.node.Address})
	between := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			testbed.Fetch(t, w.web, "POST", w.node.URL("/"+r.URL.Query().Get("kind")+"/messages"), "late", "Authorization", token)
		}
		node.ServeHTTP(answer, r)
	}))
	defer between.Close()
	slow := operator.Via(between.Listener.Addr().String())
	slow = slow.With("HALFWAY_CONNECTION_STRING=" + slow.ConnectionString() + ";UseDevelopmentEmulator=true")
	for _, kind := range []string{"queue", "buffer", "hub"} {
		operator.Run(kind, "create", kind)
		if result := slow.Try(kind, "delete", kind); result.Status != 1 || !strings.Contains(result.Stderr, "not empty") {
			t.Errorf("deleting a %s: %+v", kind, result)
		}
		slow.Run(kind, "delete", kind, "--yes")
		operator.Run(kind, "create", kind)
		operator.Run(kind, "delete", kind)
	}
}
