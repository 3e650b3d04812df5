package web

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/bcrypt"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func forgeries() []string {
	return []string{
		"X-Forwarded-For", "192.0.2.1", "X-Forwarded-Proto", "forged", "X-Forwarded-Host", "forged", "X-Forwarded-Prefix", "/forged",
		"X-Forwarded-User", "forged", "X_Forwarded_For", "forged", "Forwarded", "for=forged", "X-Real-IP", "forged",
	}
}

func TestPrivateEndpoint(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	caller := node.HTTP()
	stranger := node.Operator.Key("stranger", "send", "elsewhere").Token("elsewhere")
	probe := func() (answers []testbed.Answer) {
		for _, header := range [][]string{nil, {"Authorization", "SharedAccessSignature wrong"}, {"Authorization", stranger}} {
			for _, request := range []string{"GET ", "GET /", "GET /page", "POST /messages", "DELETE /messages/head", "GET ?api-version=2021-05", "PUT /x/$y"} {
				method, rest, _ := strings.Cut(request, " ")
				answer := testbed.Fetch(t, caller, method, node.URL("/office/wiki"+rest), "", header...)
				answer.Header.Del("Date")
				answers = append(answers, answer)
			}
		}
		return answers
	}
	absent := probe()
	expose := node.Operator.Serve("expose", "office/wiki", "http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		if mirror(w, r); r.URL.Path == "/endless" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}))
	if diff := cmp.Diff(absent, probe()); diff != "" {
		t.Error("the endpoint shows itself:", diff)
	}

	address := expose.Ready["url"]
	reader := node.Operator.Key("reader", "send", "office")
	token := reader.Token("office/wiki")
	inQuery := "sb-hc-token=" + url.QueryEscape(token)
	for _, answer := range []testbed.Answer{
		get(t, caller, address+"?a=1", "Authorization", token),
		get(t, caller, address+"?a=1", "ServiceBusAuthorization", token, "Authorization", token),
		get(t, caller, address+"?"+inQuery+"&a=1&sb-hc-id=7", "Referer", address+"?"+inQuery),
	} {
		assert.Equal(t, "the query", mirrored(t, answer).URI, "/?a=1")
		assert.Equal(t, "the target saw the token", strings.Contains(answer.Body, "SharedAccess"), false)
	}
	assert.Equal(t, "the target's own", mirrored(t, get(t, caller, address, "ServiceBusAuthorization", token, "Authorization", "Bearer x")).Header.Get("Authorization"), "Bearer x")
	assert.Equal(t, "no send right", get(t, caller, address, "Authorization", node.Operator.Key("l", "listen", "office").Token("office")).Status, http.StatusForbidden)

	narrow := reader.Token("office/wiki/docs")
	mirrored(t, get(t, caller, address+"docs/a", "Authorization", narrow))
	for _, rest := range []string{"admin", "docs/../admin", "docs/%2e%2e/admin", "docs/..%2Fadmin"} {
		assert.Equal(t, "a narrow token at "+rest, get(t, caller, address+rest, "Authorization", narrow).Status, http.StatusNotFound)
	}

	endless := assert.Must(caller.Get(address + "endless?" + inQuery))(t)
	defer endless.Body.Close()
	node.Operator.Run("key", "revoke", "reader")
	if _, err := io.ReadAll(endless.Body); err == nil {
		t.Error("a response outlived its key")
	}
}

func TestForwardedHeadersCannotBeForged(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t, "--trusted-proxies", "127.0.0.9")
	target := startTarget(t, mirror)
	node.Operator.Serve("expose", "app", "http://"+target, "--public")
	local := node.Operator.Serve("connect", "app")
	assert.Equal(t, "the local URL", local.Ready["url"], "http://"+local.Address+"/")
	embedded := assert.Must(client.New(node.Credentials(node.Operator)))(t)
	defer embedded.Close()
	overH2C := &http.Transport{DialContext: embedded.DialContext, Protocols: new(http.Protocols)}
	overH2C.Protocols.SetUnencryptedHTTP2(true)

	for way, answer := range map[string]testbed.Answer{
		"the node":   get(t, node.HTTP(), node.URL("/app/"), forgeries()...),
		"connect":    get(t, node.HTTP(), local.Ready["url"], forgeries()...),
		"Go package": get(t, &http.Client{Transport: overH2C}, "http://app/", forgeries()...),
	} {
		if mirrored(t, answer); strings.Contains(answer.Body, "forged") || strings.Contains(answer.Body, "192.0.2.1") {
			t.Errorf("through %s the target got %s", way, answer.Body)
		}
	}

	node.Operator.Serve("expose", "few", "http://"+target, "--public", "--allow-ip", "198.51.100.0/24,127.0.0.2")
	from := func(ip, path, header string) testbed.Answer {
		return dialFrom(t, ip, "tcp", node.Address).send("GET " + path + " HTTP/1.1\r\nHost: localhost\r\n" + header + "\r\n").answer()
	}
	const proxied = "X-Forwarded-For: 192.0.2.1, 198.51.100.7:4711, 127.0.0.9\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: front.example\r\n"
	assert.Equal(t, "behind a trusted proxy", fmt.Sprint(mirrored(t, from("127.0.0.9", "/few/", proxied)).Header),
		"map[X-Forwarded-For:[198.51.100.7] X-Forwarded-Host:[front.example] X-Forwarded-Prefix:[/few] X-Forwarded-Proto:[https]]")
	assert.Equal(t, "an allowed address", from("127.0.0.2", "/few/", "").Status, http.StatusOK)
	assert.Equal(t, "another address", from("127.0.0.3", "/few/", proxied).Status, http.StatusForbidden)
	assert.Equal(t, "another behind the proxy", from("127.0.0.9", "/few/", "X-Forwarded-For: 198.51.100.7, 192.0.2.1\r\n").Status, http.StatusForbidden)
}

func TestBasicAuth(t *testing.T) {
	t.Parallel()
	node, target := testbed.StartNode(t), "http://"+startTarget(t, mirror)
	hash := assert.Must(bcrypt.GenerateFromPassword([]byte("hashed"), bcrypt.MinCost))(t)
	file := testbed.TempFile(t, "\ufeff# users\r\nzoe\u0308:pass:word \r\n\r\nbob:"+string(hash)+"\r\n")
	expose := node.Operator.Serve("expose", "app", target, "--public", "--basic-auth-file", file)
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for _, address := range []string{expose.Address, node.Operator.Serve("connect", "app").Ready["url"]} {
		for _, pair := range []string{"zoë:pass:word", "bob:hashed", "bob:hashed"} {
			header := mirrored(t, get(t, node.HTTP(), address, "Authorization", basic(pair))).Header
			assert.Equal(t, "the user", header.Get("X-Forwarded-User"), strings.Split(pair, ":")[0])
			assert.Equal(t, "the password", header.Get("Authorization"), "")
		}
		for _, pair := range []string{"", ":", "bob:wrong", "bob:" + string(hash), "nobody:hashed", "zoë:hashed"} {
			answer := testbed.Fetch(t, node.HTTP(), http.MethodPost, address, "body", "Authorization", basic(pair))
			assert.Equal(t, pair, answer.Status, http.StatusUnauthorized)
			assert.Contains(t, answer.Header.Get("WWW-Authenticate"), `Basic realm="/app"`)
		}
	}
	for content, message := range map[string]string{"": "no user", "a:b\nsecret": "line 2", "a:$apr1$salt$hash": "htpasswd -B"} {
		refused(t, node.Operator, 2, message, "expose", "bad", target, "--basic-auth-file", testbed.TempFile(t, content))
	}
}

func TestDomains(t *testing.T) {
	t.Parallel()
	node, target := testbed.StartNode(t), "http://"+startTarget(t, mirror)
	caller := node.HTTP()
	node.Operator.Serve("expose", "other", target, "--public")
	owner := node.Operator.Key("owner", "listen,publish", "/", "--domain", "*.example.com")
	expose := owner.Serve("expose", "shop", target, "--public", "--domain", "Shop.Example.com")
	assert.Contains(t, expose.Address, "https://shop.example.com:")
	at := func(host, path string, header ...string) testbed.Answer {
		return get(t, caller, node.URL(path), append(header, "Host", host)...)
	}
	for _, path := range []string{"/", "/other/x", "/$api/whoami"} {
		got := mirrored(t, at("SHOP.example.com.:8443", path))
		assert.Equal(t, "the path", got.URI, path)
		assert.Equal(t, "the prefix", got.Header.Get("X-Forwarded-Prefix"), "")
	}
	mirrored(t, get(t, caller, node.URL("/shop/")))
	verifying := node.HTTP()
	verifying.Transport.(*http.Transport).TLSClientConfig.ServerName = "shop.example.com"
	mirrored(t, get(t, verifying, node.URL("/"), "Host", "shop.example.com"))

	tenant := node.Operator.Namespace("acme")
	refused(t, owner, 3, "may not use the domain", "expose", "x", target, "--domain", "example.org")
	refused(t, owner, 1, "another endpoint has", "expose", "x", target, "--domain", "shop.example.com")
	refused(t, tenant, 3, "may not use the domain", "expose", "x", target, "--domain", "acme.example.com")
	for _, taken := range []string{"localhost", "acme.localhost", "default.localhost"} {
		refused(t, node.Operator, 1, "of the node or of a namespace", "expose", "x", target, "--domain", taken)
	}
	refused(t, node.Operator, 2, "not a host name", "expose", "x", target, "--domain", "192.0.2.1")
	refused(t, node.Operator, 2, "HTTP target", "expose", "x", "5432", "--domain", "db.example.com")
	refused(t, node.Operator.Key("plain", "listen", "/"), 3, "publish", "expose", "x", target, "--public")

	node.Operator.Serve("expose", "wiki", target, "--domain", "wiki.example.com")
	assert.Equal(t, "a private domain", at("wiki.example.com", "/").Status, http.StatusUnauthorized)
	assert.Equal(t, "another tenant's token", at("wiki.example.com", "/", "Authorization", tenant.Token("wiki")).Status, http.StatusUnauthorized)
	mirrored(t, at("wiki.example.com", "/", "Authorization", node.Operator.Token("wiki")))

	assert.Contains(t, tenant.Serve("expose", "app", target, "--public").Address, "https://acme.localhost:")
	mirrored(t, at("acme.localhost", "/app/"))
	assert.Equal(t, "a tenant's name on the bare host", at("localhost", "/app/").Status, http.StatusNotFound)

	expose.Stop()
	node.Restart()
	gone := get(t, verifying, node.URL("/other/"), "Host", "shop.example.com")
	assert.Equal(t, "a domain whose listener has left", gone.Status, http.StatusNotFound)
	assert.Contains(t, gone.Body, "no listener is serving shop.example.com")
}
