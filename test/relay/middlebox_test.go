package relay_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

const proxyPassword = "pass#@:word"

// tunnelTo is the part of a proxy after its handshake. Only here does relay.test
// lead anywhere.
func tunnelTo(node *testbed.Node, conn net.Conn) {
	target, err := net.Dial("tcp", node.Address)
	if err != nil {
		return
	}
	defer target.Close()
	go func() {
		_, _ = io.Copy(target, conn)
		target.Close()
	}()
	_, _ = io.Copy(conn, target)
}

func connectProxy(t *testing.T, node *testbed.Node, uses *atomic.Int64) string {
	return serve(t, func(conn *net.TCPConn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || request.Method != http.MethodConnect || request.Host != node.Host {
			return
		}
		if request.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+proxyPassword)) {
			fmt.Fprint(conn, "HTTP/1.1 407 Who Are You\r\nContent-Length: 0\r\n\r\n")
			return
		}
		uses.Add(1)
		fmt.Fprint(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
		tunnelTo(node, conn)
	})
}

func socksProxy(t *testing.T, node *testbed.Node, uses *atomic.Int64) string {
	return serve(t, func(conn *net.TCPConn) {
		read := func(n byte) []byte {
			b := make([]byte, n)
			_, _ = io.ReadFull(conn, b)
			return b
		}
		counted := func(skip byte) string { return string(read(read(skip + 1)[skip])) }
		counted(1)
		_, _ = conn.Write([]byte{5, 2})
		if user, password := counted(1), counted(0); user != "me" || password != proxyPassword {
			_, _ = conn.Write([]byte{1, 1})
			return
		}
		_, _ = conn.Write([]byte{1, 0})
		if host, _ := counted(4), read(2); host == "relay.test" {
			uses.Add(1)
			_, _ = conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
			tunnelTo(node, conn)
		}
	})
}

func TestThroughAnAuthenticatingProxy(t *testing.T) {
	t.Parallel()
	for scheme, start := range map[string]func(*testing.T, *testbed.Node, *atomic.Int64) string{"http": connectProxy, "socks5": socksProxy} {
		var uses atomic.Int64
		node := testbed.StartNode(t, "--host", "relay.test")
		proxy := start(t, node, &uses)
		as := func(password string) testbed.Client {
			return node.Operator.With("HTTPS_PROXY=" + scheme + "://me:" + password + "@" + proxy)
		}
		user := as(url.QueryEscape(proxyPassword))
		for i, transport := range []string{"auto", "websocket"} {
			tn := startTunnel(user, user, transport, echoBackend(t), "--transport", transport)
			if open(t, tn.connect.Address); tn.carrier != []string{"spliced", "websocket"}[i] {
				t.Errorf("%s: the carrier is %s", scheme, tn.carrier)
			}
		}
		for _, command := range []string{"ls", "whoami", "health", "key list", "queue create q", "send q hello", "receive q"} {
			user.Run(strings.Fields(command)...)
		}

		raw, wrong := as(proxyPassword).Try("ls"), as("pass-wrong").Try("ls")
		raw.Expect(t, 2, "%23")
		wrong.Expect(t, 1, map[string]string{"http": "407", "socks5": "authentication failed"}[scheme])
		if printed := raw.Stderr + wrong.Stderr; strings.Contains(printed, "pass#") || strings.Contains(printed, "pass-") {
			t.Errorf("the password was printed: %s", printed)
		}

		// 0.0.0.0 is this machine, but unlike 127.0.0.1 is not exempt from the proxy.
		plain, before := user.Via(strings.Replace(node.Address, "127.0.0.1", "0.0.0.0", 1)), uses.Load()
		plain = plain.With("HALFWAY_CONNECTION_STRING=" + plain.ConnectionString() + ";UseDevelopmentEmulator=true")
		plain.Try("ls").Expect(t, 1, "through the proxy")
		if plain.With("NO_PROXY=0.0.0.0").Run("ls"); uses.Load() != before {
			t.Error("NO_PROXY is ignored")
		}
	}
}

func TestFallsBackWhereOnlyTLSPasses(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	firewall := testbed.StartForwarder(t, "127.0.0.1:0", node.Address)
	firewall.Admit(func(first []byte) bool { return len(first) > 0 && first[0] == 0x16 })
	// The listener still splices, so the node joins a WebSocket to a bare socket.
	tn := startTunnel(node.Operator, node.Operator.Via(firewall.Address), "a", loadBackend(t))
	progress, longestStall := hold(t, tn.connect.Address)
	firewall.Cut()
	progress()
	if longestStall(); tn.carrier != "websocket" {
		t.Errorf("the carrier is %s", tn.carrier)
	}
}

const nginxConfig = `daemon off; master_process off; pid %[1]s/pid; error_log stderr;
events {}
http {
  access_log off;
  client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
  map $http_upgrade $connection_upgrade { default upgrade; '' close; }
  server {
    listen %[2]s ssl;
    ssl_certificate %[1]s/cert.pem; ssl_certificate_key %[1]s/key.pem;
    location / {
      proxy_pass http://%[3]s;
      proxy_http_version 1.1;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection $connection_upgrade;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Host $http_host;
      proxy_set_header X-Forwarded-For $remote_addr;
      proxy_set_header X-Forwarded-Proto $scheme;
    }
  }
}`

func TestBehindNginx(t *testing.T) {
	t.Parallel()
	dir, front := t.TempDir(), testbed.FreeAddress(t)
	node := testbed.StartNode(t, "--host", front, "--trusted-proxies", "127.0.0.1")
	assert.OK(t, exec.Command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=nginx",
		"-addext", "subjectAltName=IP:127.0.0.1", "-keyout", filepath.Join(dir, "key.pem"), "-out", filepath.Join(dir, "cert.pem")).Run())
	assert.OK(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, dir, front, node.Address), 0o600))
	testbed.Start(t, exec.Command("nginx", "-e", "stderr", "-c", filepath.Join(dir, "nginx.conf")))

	user := node.Operator.With("HALFWAY_CA=" + filepath.Join(dir, "cert.pem"))
	tn := startTunnel(user, user, "a/b", loadBackend(t))
	progress, longestStall := hold(t, tn.connect.Address)
	node.Restart()
	progress()
	if longestStall(); tn.carrier != "websocket" {
		t.Errorf("the carrier is %s", tn.carrier)
	}
	if listing := user.Run("ls", "--json"); !strings.Contains(listing, "https://"+front+"/a/b") {
		t.Errorf("the links do not lead through nginx: %s", listing)
	}
}
