package web

import (
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func app(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	switch r.URL.Path {
	case "/bare":
		header["Content-Type"], header["Date"] = nil, nil
		header["Set-Cookie"] = []string{"a=1", "b=2"}
		w.WriteHeader(299)
		fmt.Fprint(w, "<html>")
	case "/trailers":
		header.Set("Trailer", "Announced")
		fmt.Fprint(w, "body")
		header.Set("Announced", "1")
		header.Set(http.TrailerPrefix+"Surprise", "2")
	case "/hints":
		header.Set("Link", "</style.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
	case "/none":
		w.WriteHeader(http.StatusNoContent)
	case "/large-header":
		header.Set("Large", r.Header.Get("Large"))
	case "/duplex":
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		_ = control.Flush()
		for b := make([]byte, 100); ; _ = control.Flush() {
			n, err := r.Body.Read(b)
			if w.Write(b[:n]); err != nil {
				return
			}
		}
	default:
		mirror(w, r)
	}
}

// Every pairing of the caller's protocol and the target's behaves as a direct request.
func TestRequestsAreFaithful(t *testing.T) {
	t.Parallel()
	node, plain := testbed.StartNode(t), startTarget(t, app)
	targets := map[string][]string{"http": {"http://" + plain}, "h2c": {"h2c://" + plain}}
	for name, http2 := range map[string]bool{"https1": false, "https2": true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(app))
		server.EnableHTTP2 = http2
		server.StartTLS()
		t.Cleanup(func() { _ = server.Config.Close() })
		ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		targets[name] = []string{server.URL, "--target-ca", testbed.TempFile(t, "\ufeff"+strings.ReplaceAll(string(ca), "\n", "\r\n"))}
	}
	for name, args := range targets {
		url := node.Operator.Serve(append([]string{"expose", "site/" + name, "--public"}, args...)...).Address
		assert.Equal(t, "the address", url, node.URL("/site/"+name+"/"))
		for proto, client := range callers(node) {
			t.Run(proto+" to "+name, func(t *testing.T) {
				checkRequest(t, client, url, node.Host, "/site/"+name, strings.Contains(name, "2"))
				checkResponses(t, client, url)
				checkTrailers(t, client, url)
				checkDuplex(t, client, url)
			})
		}
	}

	distrusting := node.Operator.Serve("expose", "distrusting", targets["https1"][0], "--public")
	assert.Equal(t, "an unknown certificate", get(t, node.HTTP(), distrusting.Address).Status, http.StatusBadGateway)
	distrusting.AwaitLog("--target-ca")
	mirrored(t, get(t, node.HTTP(), node.Operator.Serve("expose", "trusting", targets["https1"][0], "--public", "--target-insecure").Address))
}

func checkRequest(t *testing.T, client *http.Client, url, host, prefix string, http2 bool) {
	const uri = "a%2Fb//c/../%C3%A9;x=1?q=a+b%20c;d&e=%zz&&f"
	got := mirrored(t, testbed.Fetch(t, client, "PATCH", url+uri, "hello", "Twice", "1", "Twice", "2", "Authorization", "Bearer own", "User-Agent", ""))
	want := seen{Method: "PATCH", URI: "/" + uri, Host: host, Proto: map[bool]string{false: "HTTP/1.1", true: "HTTP/2.0"}[http2], Body: "hello", Length: 5,
		Header: http.Header{
			"Twice": {"1", "2"}, "Authorization": {"Bearer own"}, "Content-Length": {"5"},
			"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Proto": {"https"}, "X-Forwarded-Host": {host}, "X-Forwarded-Prefix": {prefix},
		}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	assert.Equal(t, "the name alone", mirrored(t, get(t, client, strings.TrimSuffix(url, "/")+"?x")).URI, "/?x")
	assert.Equal(t, "a reserved word", mirrored(t, get(t, client, url+"$api/messages/head")).URI, "/$api/messages/head")
	large := strings.Repeat("x", 100<<10)
	assert.Equal(t, "a large header", get(t, client, url+"large-header", "Large", large).Header.Get("Large"), large)
}

func checkResponses(t *testing.T, client *http.Client, url string) {
	want := testbed.Answer{Status: 299, Header: http.Header{"Set-Cookie": {"a=1", "b=2"}, "Content-Length": {"6"}}, Body: "<html>"}
	if diff := cmp.Diff(want, get(t, client, url+"bare")); diff != "" {
		t.Error(diff)
	}
	want.Body = ""
	if diff := cmp.Diff(want, testbed.Fetch(t, client, http.MethodHead, url+"bare", "")); diff != "" {
		t.Error("HEAD:", diff)
	}
	assert.Equal(t, "no content", get(t, client, url+"none").Status, http.StatusNoContent)

	var hints string
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		hints += fmt.Sprint(status, " ", header.Get("Link"))
		return nil
	}})
	assert.Must(client.Do(assert.Must(http.NewRequestWithContext(ctx, http.MethodGet, url+"hints", nil))(t)))(t).Body.Close()
	assert.Equal(t, "early hints", hints, "103 </style.css>; rel=preload")
}

func checkTrailers(t *testing.T, client *http.Client, url string) {
	response := assert.Must(client.Get(url + "trailers"))(t)
	defer response.Body.Close()
	assert.Equal(t, "the body", string(assert.Must(io.ReadAll(response.Body))(t)), "body")
	assert.Equal(t, "the response's trailers", fmt.Sprint(response.Trailer), "map[Announced:[1] Surprise:[2]]")

	request := assert.Must(http.NewRequest(http.MethodPost, url, io.MultiReader(strings.NewReader("chunks"))))(t)
	request.Trailer = http.Header{"Checksum": {"abc"}, "X-Forwarded-For": {"192.0.2.1"}}
	response = assert.Must(client.Do(request))(t)
	defer response.Body.Close()
	got := mirrored(t, testbed.Answer{Status: response.StatusCode, Body: string(assert.Must(io.ReadAll(response.Body))(t))})
	assert.Equal(t, "the request's trailers", fmt.Sprint(got.Body, got.Length, got.Trailer["Checksum"], got.Trailer["X-Forwarded-For"]), "chunks-1 [abc] []")
}

func checkDuplex(t *testing.T, client *http.Client, url string) {
	body, speak := io.Pipe()
	defer speak.Close()
	response := assert.Must(client.Post(url+"duplex", "text/plain", body))(t)
	defer response.Body.Close()
	for _, word := range []string{"one", "two", "six"} {
		assert.Must(io.WriteString(speak, word))(t)
		heard := make([]byte, len(word))
		assert.Must(io.ReadFull(response.Body, heard))(t)
		assert.Equal(t, "an echo before the request has ended", string(heard), word)
	}
	speak.Close()
	assert.Equal(t, "the rest", string(assert.Must(io.ReadAll(response.Body))(t)), "")
}

func TestRawRequests(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	node.Operator.Serve("expose", "app", "--public", "http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refuse" {
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
			return
		}
		mirror(w, r)
	}))
	conn := dialNode(t, node)
	got := mirrored(t, conn.send("GET /APP/a|b%2F{c}? HTTP/1.1\r\nHost: localhost\r\nConnection: X-Forwarded-For, Private, Upgrade\r\nPrivate: 1\r\nUpgrade: h2c\r\n\r\n").answer())
	assert.Equal(t, "the path", got.URI, "/a|b%2F{c}?")
	assert.Equal(t, "the header", fmt.Sprint(got.Header),
		"map[X-Forwarded-For:[127.0.0.1] X-Forwarded-Host:[localhost] X-Forwarded-Prefix:[/APP] X-Forwarded-Proto:[https]]")

	const expecting = " HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"
	assert.Equal(t, "a wanted body", conn.send("PUT /app/"+expecting).response().StatusCode, http.StatusContinue)
	assert.Equal(t, "the body", mirrored(t, conn.send("body").answer()).Body, "body")
	refusal := conn.send("PUT /app/refuse" + expecting).response()
	assert.Equal(t, "an unwanted body", refusal.StatusCode, http.StatusRequestEntityTooLarge)
	assert.Equal(t, "the connection is to close", refusal.Close, true)

	for _, client := range callers(node) {
		early := testbed.Fetch(t, client, http.MethodPut, node.URL("/app/refuse"), strings.Repeat("x", 100<<10))
		assert.Equal(t, "an answer before the body is read", early.Body, "too large\n")
		mirrored(t, get(t, client, node.URL("/app/")))
	}
	assert.Equal(t, "HTTP/1.0", mirrored(t, dialNode(t, node).send("GET /app/old HTTP/1.0\r\n\r\n").answer()).URI, "/old")
}

func TestUpgradeCarriesEarlyBytesAndHalfClose(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	node.Operator.Serve("expose", "app", "--public", "http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Go on\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\ngreeting\n", r.Header.Get("Upgrade"))
		heard, _ := io.ReadAll(buffered)
		fmt.Fprintf(conn, "heard %s\n", heard)
	}))
	local := node.Operator.Serve("connect", "app", "--no-direct").Address
	for _, conn := range []rawConn{dialNode(t, node), dialFrom(t, "127.0.0.1", "tcp", local)} {
		response := conn.send("GET /app/ HTTP/1.1\r\nHost: localhost\r\nConnection: keep-alive, Upgrade\r\nUpgrade: shell\r\n\r\nearly ").response()
		assert.Equal(t, "the protocol", response.Header.Get("Upgrade"), "shell")
		assert.Equal(t, "the first line", conn.line(), "greeting")
		_ = conn.send("late").Conn.(interface{ CloseWrite() error }).CloseWrite()
		assert.Equal(t, "the answer", conn.line(), "heard early late")
		assert.Equal(t, "the end", conn.awaitEnd("the connection"), nil)
	}
}

func TestRedirectsAndCookiesStayWithTheEndpoint(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	target := startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), r.URL.Query())
		w.WriteHeader(http.StatusFound)
	})
	node.Operator.Serve("expose", "app", "http://"+target, "--public")
	_, port, _ := net.SplitHostPort(target)
	public := node.URL("/app")
	for _, c := range [][3]string{
		{"Location", "http://" + target + "/next?a=1#b", public + "/next?a=1#b"},
		{"Location", "http://localhost:" + port, public + "/"},
		{"Location", "http://" + node.Host + "/next", public + "/next"},
		{"Location", public + "/next", public + "/next"},
		{"Location", "next", "next"},
		{"Location", "/next", "/app/next"},
		{"Location", "/app/next", "/app/next"},
		{"Location", "http://example.com/next", "http://example.com/next"},
		{"Location", "//example.com/next", "//example.com/next"},
		{"Location", "http://localhost:1/next", "http://localhost:1/next"},
		{"Set-Cookie", "id=1; Path=/; Domain=localhost; HttpOnly", "id=1; Path=/app; HttpOnly"},
		{"Set-Cookie", "id=1; path=/other", "id=1; Path=/app/other"},
		{"Service-Worker-Allowed", "/", "/app/"},
		{"Strict-Transport-Security", "max-age=100", ""},
		{"Halfway-Error", "forbidden", ""},
	} {
		query := strings.NewReplacer("#", "%23", ";", "%3B", " ", "+").Replace(c[1])
		assert.Equal(t, c[0]+": "+c[1], get(t, node.HTTP(), public+"/?"+c[0]+"="+query).Header.Get(c[0]), c[2])
	}
	assert.Equal(t, "a browser without the slash", get(t, node.HTTP(), public+"?q=1", "Sec-Fetch-Mode", "navigate").Header.Get("Location"), "/app/?q=1")
}

func TestHostHeader(t *testing.T) {
	t.Parallel()
	node, target := testbed.StartNode(t), startTarget(t, mirror)
	for value, want := range map[string]string{"rewrite": target, "app.internal": "app.internal"} {
		got := mirrored(t, get(t, node.HTTP(), node.Operator.Serve("expose", value, "http://"+target, "--public", "--host-header", value).Address))
		assert.Equal(t, "the host", got.Host, want)
		assert.Equal(t, "the caller's host", got.Header.Get("X-Forwarded-Host"), node.Host)
	}
}
