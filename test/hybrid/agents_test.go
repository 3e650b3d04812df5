package hybrid

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func dialTCP(t *testing.T, address string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	assert.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	return conn.(*net.TCPConn)
}

func TestWebSocketsReachAnExposedPort(t *testing.T) {
	r := start(t)
	target, err := net.Listen("tcp", "127.0.0.1:0")
	assert.OK(t, err)
	defer target.Close()
	r.Operator.Serve("expose", "office/db", target.Addr().String())
	accept := func() *net.TCPConn {
		conn, err := target.Accept()
		assert.OK(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn.(*net.TCPConn)
	}
	// Without a key, each address answers as it does for an absent name.
	for address, refusal := range map[string]string{r.address("office/db?sb-hc-action=connect"): "401", "wss://" + r.Host + "/office/db": "404"} {
		assert.Contains(t, r.refused(address), refusal)
		socket := r.dial(address, tokenHeader, r.token)
		conn := accept()
		assert.OK(t, socket.WriteMessage(websocket.TextMessage, []byte("one ")))
		assert.OK(t, socket.WriteMessage(websocket.BinaryMessage, nil))
		assert.OK(t, socket.WriteMessage(websocket.BinaryMessage, []byte("two")))
		sendClose(t, socket, websocket.CloseNormalClosure)
		question, err := io.ReadAll(conn)
		assert.OK(t, err)
		_, _ = conn.Write(question)
		assert.OK(t, conn.Close())
		_, reply, err := socket.ReadMessage()
		assert.OK(t, err)
		assert.Equal(t, "the reply after a half-close", string(reply), "one two")
		closedWith(t, socket, websocket.CloseNormalClosure)
	}

	socket := r.dial(r.address("office/db?sb-hc-action=connect"), tokenHeader, r.token)
	conn := accept()
	assert.OK(t, socket.Close())
	if _, err := io.ReadAll(conn); err == nil {
		t.Error("the sender's abort reached the target as a clean end")
	}

	go func() {
		if conn, err := target.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	assert.Equal(t, "hyco-ws", r.hycoSend(r.Operator, "ws", r.address("office/db?sb-hc-action=connect"), "hello"), "hello 1000")

	r.Operator.Serve("expose", "office/down", testbed.FreeAddress(t))
	assert.Contains(t, r.refused(r.address("office/down?sb-hc-action=connect"), tokenHeader, r.token), "502")
}

func TestWebSocketsReachAUDPTarget(t *testing.T) {
	r := start(t)
	target, err := net.ListenPacket("udp", "127.0.0.1:0")
	assert.OK(t, err)
	defer target.Close()
	go func() {
		buffer := make([]byte, 64<<10)
		for n, from, err := target.ReadFrom(buffer); err == nil; n, from, err = target.ReadFrom(buffer) {
			_, _ = target.WriteTo(buffer[:n], from)
		}
	}()
	r.Operator.Serve("expose", "dns", "udp://"+target.LocalAddr().String())
	socket := r.dial(r.address("dns?sb-hc-action=connect"), tokenHeader, r.token)
	for _, size := range []int{1, 0, 60_000} {
		passes(t, socket, socket, websocket.BinaryMessage, make([]byte, size))
	}
	sendClose(t, socket, websocket.CloseNormalClosure)
	closedWith(t, socket, websocket.CloseNormalClosure)
}

func TestAPublicPortsRulesHoldForWebSockets(t *testing.T) {
	port := strconv.Itoa(testbed.FreePorts(t, 1))
	r := start(t, "--public-ports", port+"-"+port)
	r.Operator.Serve("expose", "game", testbed.FreeAddress(t), "--public", "--allow-ip", "192.0.2.1")
	assert.Contains(t, r.refused(r.address("game?sb-hc-action=connect")), "401")
	assert.Contains(t, r.refused(r.address("game?sb-hc-action=connect"), tokenHeader, r.token), "403")
}

func TestAzureSendersReachAnExposedWebServer(t *testing.T) {
	r := start(t)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		seen := request.RequestURI + request.Header.Get(tokenHeader)
		if !websocket.IsWebSocketUpgrade(request) {
			_, _ = io.WriteString(w, seen)
		} else if socket, err := new(websocket.Upgrader).Upgrade(w, request, nil); err == nil {
			defer socket.Close()
			_, text, _ := socket.ReadMessage()
			_ = socket.WriteMessage(websocket.TextMessage, append(text, seen...))
			_, _, _ = socket.ReadMessage()
		}
	}))
	defer target.Close()
	r.Operator.Serve("expose", "app", target.URL)
	assert.Equal(t, "hyco-https", r.hycoSend(r.Operator, "https", r.URL("/app/page?a=1&sb-hc-id=7"), ""), "/page?a=1")
	assert.Equal(t, "hyco-ws", r.hycoSend(r.Operator, "ws", r.address("app/live?a=1&sb-hc-action=connect"), "at "), "at /live?a=1 1000")
	socket := r.dial(r.address("app?sb-hc-action=connect&sb-hc-token=" + url.QueryEscape(r.token)))
	assert.OK(t, socket.WriteMessage(websocket.TextMessage, nil))
	_, seen, _ := socket.ReadMessage()
	assert.Equal(t, "with the token in the query", string(seen), "/")
	assert.Contains(t, r.refused(r.address("app?sb-hc-action=connect")), "401")
}

func TestConnectReachesAnAzureListener(t *testing.T) {
	r := start(t)
	control := r.listen("azure")
	local := r.Operator.Serve("connect", "azure")

	conn := dialTCP(t, local.Address)
	_, _ = io.WriteString(conn, "question")
	assert.OK(t, conn.CloseWrite())
	listener := r.dial(next(t, control).Accept.Address)
	_, question, err := listener.ReadMessage()
	assert.OK(t, err)
	closedWith(t, listener, websocket.CloseNormalClosure)
	assert.OK(t, listener.WriteMessage(websocket.BinaryMessage, []byte(strings.ToUpper(string(question)))))
	sendClose(t, listener, websocket.CloseNormalClosure)
	reply, err := io.ReadAll(conn)
	assert.OK(t, err)
	assert.Equal(t, "the reply", string(reply), "QUESTION")

	conn = dialTCP(t, local.Address)
	assert.OK(t, r.dial(next(t, control).Accept.Address).Close())
	if _, err := io.ReadAll(conn); err == nil {
		t.Error("the listener's abort reached the program as a clean end")
	}

	dialTCP(t, local.Address)
	r.refused(next(t, control).Accept.Address + "&sb-hc-statusCode=403&sb-hc-statusDescription=Go+away")
	local.AwaitLog("Go away")
}
