// Package proxy tests `halfway proxy` with curl and Go's own proxy clients.
package proxy

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/net/proxy"

	"example.com/halfway/internal/testbed"
)

func start(t *testing.T) *testbed.Node {
	t.Parallel()
	node := testbed.StartNode(t)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, r.Host+r.RequestURI+string(body))
	}))
	t.Cleanup(target.Close)
	node.Operator.Serve("expose", "office/api", target.Listener.Addr().String())
	node.Operator.Serve("expose", "office/lab/web", target.URL)
	node.Operator.Serve("expose", "home/api", target.Listener.Addr().String())
	node.Operator.Serve("expose", "office/down", testbed.FreeAddress(t))
	return node
}

func curl(t *testing.T, args ...string) string {
	command := exec.Command("curl", append([]string{"-q", "--silent", "--show-error", "--max-time", "60"}, args...)...)
	command.Env = []string{} // no NO_PROXY, so that no name is looked up here
	out, _ := command.CombinedOutput()
	t.Logf("curl %s: %s", args, out)
	return string(out)
}

func TestCurlReachesNames(t *testing.T) {
	node := start(t)
	all := node.Operator.Serve("proxy", "0").Address
	office := node.Operator.Key("staff", "send", "/office").Serve("proxy", "0", "--path", "office").Address
	for _, c := range []struct{ args, want string }{
		{"-x socks5h://" + all + " http://api.office/a?b=1;c", "api.office/a?b=1;c"},
		{"-x http://" + all + " http://API.home:8080/a?b=1;c -d body", "API.home:8080/a?b=1;cbody"},
		{"-x http://" + all + " --proxytunnel http://api.office/a", "api.office/a"},
		{"-x http://" + office + " http://web.lab/page", "/page"},
		{"-x socks5h://" + office + " http://api/a", "api/a"},
		{"-x http://" + office + " http://api.home/", "no listener at /office/home/api"},
		{"-x http://" + office + " http://down/", "cannot connect to its target"},
		{"-x http://" + office + " http://127.0.0.1:9/", "is an address, not a name"},
		{"-x socks5h://" + office + " http://absent/", "(4)"},
		{"-x socks5h://" + office + " http://down/", "(5)"},
	} {
		if got := curl(t, strings.Fields(c.args)...); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.args, got, c.want)
		}
	}
	socks, _ := proxy.SOCKS5("tcp", office, nil, proxy.Direct)
	if _, err := socks.Dial("tcp", "../home/api:80"); err == nil {
		t.Error("a host name led out of --path")
	}
}

func TestEarlyBytesAndHalfClose(t *testing.T) {
	address := start(t).Operator.Serve("proxy", "0").Address
	const request = "GET /early HTTP/1.0\r\n\r\n"
	for _, greeting := range []string{"CONNECT api.office:80 HTTP/1.1\r\nHost: api.office:80\r\n\r\n", "\x05\x01\x00\x05\x01\x00\x03\x0aapi.office\x00\x50"} {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, greeting+request)
		_ = conn.(*net.TCPConn).CloseWrite()
		if got, err := io.ReadAll(bufio.NewReader(conn)); err != nil || !strings.HasSuffix(string(got), "/early") {
			t.Errorf("got %q, %v", got, err)
		}
		_ = conn.Close()
	}
}

func TestAWebPageCannotDriveIt(t *testing.T) {
	address := start(t).Operator.Serve("proxy", "0").Address
	if got := testbed.Fetch(t, &http.Client{Transport: &http.Transport{}}, http.MethodGet, "http://"+address+"/", "", "Host", "api.office"); got.Status != http.StatusForbidden {
		t.Errorf("a request to the port itself: %+v", got)
	}
	browser := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: address})}}
	for header, want := range map[[2]string]int{
		{"Origin", "https://evil.example"}: 403, {"Origin", "null"}: 403, {"Referer", "http://evil.example/page"}: 403, {"Sec-Fetch-Site", "cross-site"}: 403,
		{"Origin", "http://api.office"}: 200,
	} {
		if got := testbed.Fetch(t, browser, http.MethodPost, "http://api.office/", "", header[:]...); got.Status != want {
			t.Errorf("%s: got %+v", header, got)
		}
	}
}

func TestStartAndStop(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for _, local := range []string{"0.0.0.0:0", "[::]:0", "192.0.2.1:1080", "example.com:1080", "udp://127.0.0.1:0"} {
		if got := node.Operator.Try("proxy", local); got.Status != 2 {
			t.Errorf("%s: got %+v", local, got)
		}
	}
	staff := node.Operator.Key("staff", "send", "/office")
	if got := staff.Try("proxy", "0", "--path", "home"); got.Status != 3 {
		t.Errorf("another key's path: got %+v", got)
	}
	if status := staff.Serve("proxy", "localhost:0").Stop(); status != 0 {
		t.Errorf("after SIGTERM: status %d", status)
	}
	p := staff.Serve("proxy", "0")
	if node.Operator.Run("key", "revoke", "staff"); p.Wait() != 3 {
		t.Errorf("after the revocation: status %d", p.Wait())
	}
}
