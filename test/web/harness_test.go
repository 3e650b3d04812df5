// Package web tests HTTP endpoints, public ports, UDP and the inspector through the
// built binary.
package web

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// startTarget serves HTTP/1.1 and h2c, and returns its HOST:PORT.
func startTarget(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(func() { _ = server.Config.Close() })
	return server.Listener.Addr().String()
}

// seen is a request as a target got it.
type seen struct {
	Method, URI, Host, Proto, Body string
	Length                         int64
	Header, Trailer                http.Header
}

func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_ = json.NewEncoder(w).Encode(seen{r.Method, r.RequestURI, r.Host, r.Proto, string(body), r.ContentLength, r.Header, r.Trailer})
}

func mirrored(t *testing.T, answer testbed.Answer) (s seen) {
	t.Helper()
	if err := json.Unmarshal([]byte(answer.Body), &s); err != nil || answer.Status != http.StatusOK {
		t.Fatalf("the target did not answer: %d %s", answer.Status, answer.Body)
	}
	return s
}

func get(t *testing.T, client *http.Client, url string, header ...string) testbed.Answer {
	t.Helper()
	return testbed.Fetch(t, client, http.MethodGet, url, "", header...)
}

// callers returns a client for each version of HTTP.
func callers(node *testbed.Node) map[string]*http.Client {
	second := node.HTTP()
	second.Transport.(*http.Transport).ForceAttemptHTTP2 = true
	return map[string]*http.Client{"HTTP/1.1": node.HTTP(), "HTTP/2.0": second}
}

// rawConn is a connection on which a test writes the bytes itself.
type rawConn struct {
	net.Conn
	in *bufio.Reader
	t  *testing.T
}

func wrap(t *testing.T, conn net.Conn) rawConn {
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	return rawConn{conn, bufio.NewReader(conn), t}
}

func dialNode(t *testing.T, node *testbed.Node) rawConn {
	t.Helper()
	return wrap(t, assert.Must(tls.Dial("tcp", node.Address, node.TLS()))(t))
}

// dialFrom connects from one of loopback's addresses.
func dialFrom(t *testing.T, ip, network, address string) rawConn {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: net.ParseIP(ip)}
	}
	return wrap(t, assert.Must(dialer.Dial(network, address))(t))
}

func (c rawConn) send(text string) rawConn {
	c.t.Helper()
	assert.Must(io.WriteString(c, text))(c.t)
	return c
}

func (c rawConn) response() *http.Response {
	c.t.Helper()
	return assert.Must(http.ReadResponse(c.in, nil))(c.t)
}

func (c rawConn) answer() testbed.Answer {
	c.t.Helper()
	response := c.response()
	return testbed.Answer{Status: response.StatusCode, Header: response.Header, Body: string(assert.Must(io.ReadAll(response.Body))(c.t))}
}

func (c rawConn) line() string {
	c.t.Helper()
	return strings.TrimRight(assert.Must(c.in.ReadString('\n'))(c.t), "\r\n")
}

// awaitEnd fails unless the other side ends the connection, and says how it did.
func (c rawConn) awaitEnd(what string) error {
	c.t.Helper()
	_, err := io.Copy(io.Discard, c.in)
	if os.IsTimeout(err) {
		c.t.Errorf("%s was not cut", what)
	}
	return err
}

// startRawTarget serves each connection with serve, and then closes it.
func startRawTarget(t *testing.T, serve func(*net.TCPConn)) string {
	l := assert.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				serve(conn.(*net.TCPConn))
			}()
		}
	}()
	return l.Addr().String()
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

// startPortNode starts a node with some public ports, and returns them.
func startPortNode(t *testing.T, count int, flags ...string) (*testbed.Node, []string) {
	first, ports := testbed.FreePorts(t, count), make([]string, count)
	for i := range ports {
		ports[i] = strconv.Itoa(first + i)
	}
	return testbed.StartNode(t, append(flags, "--public-ports", ports[0]+"-"+ports[count-1], "--host", "127.0.0.1")...), ports
}

func refused(t *testing.T, c testbed.Client, status int, message string, args ...string) {
	t.Helper()
	c.Try(args...).Expect(t, status, message)
}

func metric(node *testbed.Node, name string) string {
	_, rest, _ := strings.Cut(node.Metrics(), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}
