package httptarget

import (
	"bufio"
	"bytes"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/locator"
)

func FuzzPasswords(f *testing.F) {
	f.Add("zoe:secret\r\n# note\nbob:$2y$04$abcdefghijklmnopqrstuuabcdefghijklmnopqrstuvwxyzABCDE")
	f.Add("zoe:{SHA}x")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePasswords(text)
		if err != nil {
			if fault.CodeOf(err) != fault.Invalid {
				t.Error(err)
			}
			return
		}
		for user, a := range p.users {
			if user == "" || a.hash == nil && p.admits(t.Context(), user, "") {
				t.Errorf("%q needs no name or no password", text)
			}
		}
	})
}

// Whatever HTTP/2 lets a caller put in a request, the target reads one request with no body.
func FuzzRequestHead(f *testing.F) {
	f.Add("/a HTTP/1.1\r\nHost: b\r\n\r\nGET /c", "Name", "value\r\n\r\nGET / HTTP/1.1")
	f.Add("/", "Content-Length", "5")
	f.Add("/", "Transfer-Encoding", "chunked")
	f.Fuzz(func(t *testing.T, uri, name, value string) {
		var sent bytes.Buffer
		w := bufio.NewWriter(&sent)
		writeHead(w, &httplink.Request{Method: http.MethodGet, URI: "/" + uri, Header: http.Header{http.CanonicalHeaderKey(name): {value}}}, "host")
		_ = w.Flush()
		in := bufio.NewReader(&sent)
		if r, err := http.ReadRequest(in); err == nil && (r.ContentLength != 0 || r.Host != "host" || in.Buffered()+sent.Len() > 0) {
			t.Errorf("the target would read %+v, and then more", r)
		}
	})
}

// A redirect is left alone, or leads within the endpoint.
func FuzzRelocate(f *testing.F) {
	for _, location := range []string{"http://localhost:3000//x?y", "//localhost:3000", "/a", "HTTP://LOCALHOST:3000#a", "mailto:x"} {
		f.Add(location)
	}
	target := &Target{Config: Config{At: locator.Locator{Scheme: locator.HTTP, Address: "127.0.0.1:3000"}}}
	request := &httplink.Request{URI: "/", Host: "node", Header: http.Header{}}
	httplink.Origin{Scheme: "https", Host: "node", Prefix: "/app"}.Vouch(request.Header)
	f.Fuzz(func(t *testing.T, location string) {
		got := target.relocate(location, request)
		if _, err := url.Parse(got); got != location && (err != nil || !httplink.Within(strings.TrimPrefix(got, "https://node"), "/app")) {
			t.Errorf("%q became %q", location, got)
		}
	})
}
