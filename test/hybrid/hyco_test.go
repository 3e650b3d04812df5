package hybrid

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func (r relay) node(user testbed.Client, script, kind, url string, more ...string) *testbed.Process {
	key := r.keyOf(user)
	command := exec.Command("node", append([]string{"--no-deprecation", filepath.Join("js", script), kind, url, key.KeyName, key.Secret}, more...)...)
	command.Env = user.With("NODE_EXTRA_CA_CERTS="+r.CAFile, "NODE_PATH="+filepath.Join(testbed.Root(r.t), "test/js/node_modules")).Env
	return testbed.Start(r.t, command)
}

// hyco starts a listener that must still be running when the test ends.
func (r relay) hyco(user testbed.Client, kind, path string) *testbed.Process {
	p := r.node(user, "listener.js", kind, r.address(path+"?sb-hc-action=listen"))
	p.Event("ready")
	r.t.Cleanup(func() {
		if p.Exited() {
			r.t.Errorf("the listener crashed: %s", p.Log())
		}
	})
	return p
}

func (r relay) hycoSend(user testbed.Client, kind, url, text string) string {
	r.t.Helper()
	p := r.node(user, "sender.js", kind, url, text)
	assert.Equal(r.t, "the sender's exit status", p.Wait(), 0)
	return p.Output()
}

type echoed struct {
	Method, URL, Digest string
	Headers             map[string]string
}

func checkEcho(t *testing.T, answer, body string) (e echoed) {
	t.Helper()
	if err := json.Unmarshal([]byte(answer), &e); err != nil {
		t.Fatalf("%v: %.200q", err, answer)
	}
	digest := sha256.Sum256([]byte(body))
	assert.Equal(t, "the digest of "+strconv.Itoa(len(body))+" bytes", e.Digest, hex.EncodeToString(digest[:]))
	return e
}

func TestHycoWS(t *testing.T) {
	r := start(t)
	tenant := r.Operator.Namespace("acme")
	r.hyco(tenant, "ws", "Team/Echo")
	r.token = tenant.Token("/")
	connect := r.address("team/echo?sb-hc-action=connect")
	assert.Equal(t, "hyco-ws to hyco-ws", r.hycoSend(tenant, "ws", connect, "héllo"), "héllo 1000")
	assert.Contains(t, tenant.Run("ls", "team"), "hybrid-connection")

	// Each of these would end the listener if it were passed on as it came.
	for _, body := range []string{"", "not JSON", strings.Repeat("x", 100_000)} {
		got := r.fetch(http.MethodPost, "/team/echo", body)
		assert.Equal(t, "a request's status", got.Status, http.StatusBadGateway)
		assert.Contains(t, got.Body, "connect with a WebSocket")
	}
	assert.Contains(t, r.rawHandshake(connect, "Sec-WebSocket-Extensions: permessage-deflate; server_max_window_bits=99\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="), "101")
	assert.Contains(t, r.rawHandshake(connect, "X-No-Key: 1"), "400")

	socket := r.dial(connect, tokenHeader, r.token, "Sec-WebSocket-Protocol", "chat, other")
	assert.Equal(t, "the subprotocol", socket.Subprotocol(), "chat")
	for _, size := range []int{1, 125, 126, 65_535, 65_536, 3 << 20} {
		passes(t, socket, socket, websocket.BinaryMessage, bytes.Repeat([]byte{byte(size), 1, 2}, size)[:size])
	}
	passes(t, socket, socket, websocket.TextMessage, []byte(strings.Repeat("é", 70_000)))
	sendClose(t, socket, 4001)
	closedWith(t, socket, 4001)
}

func TestHycoHTTPS(t *testing.T) {
	r := start(t)
	listener := r.hyco(r.Operator, "https", "web")
	checkEcho(t, r.hycoSend(r.Operator, "https", r.URL("/web/echo"), "hello"), "hello")

	// An accept message would end the listener.
	assert.Contains(t, r.refused(r.address("web?sb-hc-action=connect"), tokenHeader, r.token), "404 no listener of /web takes WebSockets")

	got := r.fetch(http.MethodGet, "/web/a%2Fb/echo?z=1&sb-hc-id=5&a=%20", "", "Authorization", "Bearer mine", "X-Twice", "1", "X-Twice", "2")
	e := checkEcho(t, got.Body, "")
	assert.Equal(t, "the target", e.URL, "/web/a%2Fb/echo?z=1&a=%20")
	assert.Equal(t, "the headers", [...]string{e.Headers["authorization"], e.Headers["x-twice"], e.Headers["servicebusauthorization"]}, [...]string{"Bearer mine", "1, 2", ""})
	assert.Equal(t, "the answer's headers", [...]string{got.Header.Get("X-Count"), got.Header.Get("Via")}, [...]string{"7", "1.1 " + r.Host})
	e = checkEcho(t, testbed.Fetch(t, r.HTTP(), http.MethodGet, r.URL("/web/echo"), "", "Authorization", r.token).Body, "")
	assert.Equal(t, "a token in Authorization", e.Headers["authorization"], "")
	checkEcho(t, r.fetch(http.MethodGet, "/web/echo", "", "X-Long", strings.Repeat("h", 100_000)).Body, "")

	for _, size := range []int{0, 1, 65_000, 65_536, 65_537, 5 << 20} {
		body := strings.Repeat("x", size)
		checkEcho(t, r.fetch(http.MethodPut, "/web/echo", body).Body, body)
		assert.Equal(t, "the length of an answer", len(r.fetch(http.MethodGet, "/web/bytes?size="+strconv.Itoa(size), "").Body), size)
	}
	assert.Equal(t, "HEAD", r.fetch(http.MethodHead, "/web/bytes?size=9", "").Status, http.StatusOK)
	for _, status := range []int{204, 304, 404, 502, 504} {
		assert.Equal(t, "a status", r.fetch(http.MethodGet, "/web/status?code="+strconv.Itoa(status), "").Status, status)
	}

	for _, http2 := range []bool{false, true} {
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: r.TLS(), ForceAttemptHTTP2: http2}}
		defer client.CloseIdleConnections()
		body := strings.Repeat("chunked", 30_000)
		response := r.do(t.Context(), client, "/web/echo", io.MultiReader(strings.NewReader(body)))
		text, _ := io.ReadAll(response.Body)
		checkEcho(t, string(text), body)

		events := bufio.NewReader(r.do(t.Context(), client, "/web/events", nil, "Accept", "text/event-stream").Body)
		first, _ := events.ReadString('\n')
		listener.Signal(syscall.SIGUSR2)
		rest, err := io.ReadAll(events)
		assert.OK(t, err)
		assert.Equal(t, "events", first+string(rest), "first\nlast\n")
	}
	for _, size := range []int{0, 10, 100_000} {
		body := strings.NewReader(strings.Repeat("x", size))
		assert.Equal(t, "a reason phrase", r.do(t.Context(), r.HTTP(), "/web/status?code=403&reason=Not+today", body).Status, "403 Not today")
	}

	// Neither an upload that is cut short nor one that hyco-https finds too large ends it.
	cut := dialTCP(t, r.Address)
	_, _ = io.WriteString(cut, "PUT /web/echo HTTP/1.1\r\nHost: x\r\nContent-Length: 200000\r\n"+tokenHeader+": "+r.token+"\r\n\r\npart")
	assert.OK(t, cut.CloseWrite())
	if reply, _ := io.ReadAll(cut); bytes.Contains(reply, []byte("digest")) {
		t.Errorf("part of a body was served as all of it: %s", reply)
	}
	assert.Equal(t, "a body of 101 MiB", r.fetch(http.MethodPut, "/web/echo", strings.Repeat("x", 101<<20)).Status, http.StatusBadGateway)
	checkEcho(t, r.fetch(http.MethodGet, "/web/echo", "").Body, "")
}

// hyco-https dials for a long answer with no handler for errors.
func TestHycoHTTPSOutlivesASenderThatLeaves(t *testing.T) {
	r := start(t)
	listener := r.hyco(r.Operator, "https", "web")
	ctx, leave := context.WithCancel(t.Context())
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, r.URL("/web/late?size=200000"), nil)
	request.Header.Set(tokenHeader, r.token)
	client := r.HTTP()
	go func() { _, _ = client.Do(request) }()
	listener.Event("waiting")
	leave()
	testbed.Eventually(t, "the node notices", func() bool { return strings.Contains(r.Metrics(), `halfway_hybrid_senders{namespace="default"} 0`) })
	listener.Signal(syscall.SIGUSR2)
	listener.Event("answered")
	checkEcho(t, r.fetch(http.MethodGet, "/web/echo", "").Body, "")
}

func TestBothClientsShareAName(t *testing.T) {
	r := start(t)
	r.hyco(r.Operator, "https", "both")
	r.hyco(r.Operator, "ws", "both")
	for range 4 {
		checkEcho(t, r.fetch(http.MethodPost, "/both/echo", "body").Body, "body")
		socket := r.dial(r.address("both?sb-hc-action=connect"), tokenHeader, r.token)
		passes(t, socket, socket, websocket.TextMessage, []byte("hello"))
	}
}

func TestAListenerThatOnlyLooksLikeHycoHTTPS(t *testing.T) {
	r := start(t)
	r.hyco(r.Operator, "plain", "own")
	socket := r.dial(r.address("own?sb-hc-action=connect"), tokenHeader, r.token)
	passes(t, socket, socket, websocket.TextMessage, []byte("hello"))
}

func TestARefusedHycoWSIsSlowedDown(t *testing.T) {
	r := start(t)
	began := time.Now()
	p := r.node(r.Operator.Key("sender", "send", "/"), "listener.js", "ws", r.address("echo?sb-hc-action=listen"))
	p.AwaitLog("403")
	if took := time.Since(began); took < time.Second {
		t.Errorf("it was refused after %s", took)
	}
}

func TestConnectReachesHyco(t *testing.T) {
	r := start(t)
	r.hyco(r.Operator, "ws", "echo")
	conn := dialTCP(t, r.Operator.Serve("connect", "echo").Address)
	sent, got := bytes.Repeat([]byte("0123456789"), 200_000), make([]byte, 2_000_000)
	go func() { _, _ = conn.Write(sent) }()
	_, err := io.ReadFull(conn, got)
	assert.OK(t, err)
	assert.Equal(t, "the echo is the same", bytes.Equal(got, sent), true)

	r.hyco(r.Operator, "https", "web")
	answer := testbed.Fetch(t, r.HTTP(), http.MethodPost, "http://"+r.Operator.Serve("connect", "web").Address+"/echo?a=1", "body")
	assert.Equal(t, "the target", checkEcho(t, answer.Body, "body").URL, "/web/echo?a=1")
}

func (r relay) do(ctx context.Context, client *http.Client, target string, body io.Reader, header ...string) *http.Response {
	r.t.Helper()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL(target), body)
	assert.OK(r.t, err)
	request.Header.Set(tokenHeader, r.token)
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	response, err := client.Do(request)
	assert.OK(r.t, err)
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// rawHandshake returns the status line for a handshake that no library would make.
func (r relay) rawHandshake(address, headers string) string {
	conn := dialTCP(r.t, r.Address)
	_, err := io.WriteString(conn, "GET "+strings.TrimPrefix(address, "wss://"+r.Host)+" HTTP/1.1\r\nHost: "+r.Host+"\r\n"+tokenHeader+": "+r.token+
		"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"+headers+"\r\n\r\n")
	assert.OK(r.t, err)
	status, _ := bufio.NewReader(conn).ReadString('\n')
	return status
}
