package hybrid

import (
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestAcceptAndReject(t *testing.T) {
	r := start(t)
	control := r.listen("team/echo")
	calling := r.call(r.address("team/echo/room?x=1&sb-hc-action=connect&sb-hc-id=trace&sb-hc-token="+url.QueryEscape(r.token)),
		"Sec-WebSocket-Protocol", "one, two", "X-Own", "yes")
	accept := next(t, control).Accept
	assert.Equal(t, "the id", accept.ID, "trace")
	assert.Equal(t, "the caller", accept.RemoteEndpoint.Address, "127.0.0.1")
	assert.Equal(t, "a header", accept.ConnectHeaders["X-Own"], "yes")
	assert.Contains(t, accept.Address, r.address("team/echo/room?x=1&sb-hc-action=accept&"))
	assert.Equal(t, "the address has the token", strings.Contains(accept.Address, "SharedAccess"), false)

	assert.Contains(t, r.refused(accept.Address[:len(accept.Address)-4]), "403")
	assert.Contains(t, r.refused(strings.Replace(accept.Address, "ticket=", "ticket=other", 1)), "403")
	listener := r.dial(accept.Address, "Sec-WebSocket-Protocol", "two")
	sender := (<-calling).socket
	assert.Equal(t, "the subprotocols", listener.Subprotocol()+" "+sender.Subprotocol(), "two two")
	assert.Contains(t, r.refused(accept.Address), "403")

	calling = r.call(r.address("team/echo?sb-hc-action=connect"), tokenHeader, r.token)
	assert.Contains(t, r.refused(next(t, control).Accept.Address+"&sb-hc-statusCode=402&sb-hc-statusDescription=Pay%0D%0AX:+first"), "410")
	assert.Equal(t, "the rejection", (<-calling).response.Status, "402 Pay??X: first")

	// What has been joined outlives the control channel, and can be half closed.
	sendClose(t, control, websocket.CloseNormalClosure)
	closedWith(t, control, websocket.CloseNormalClosure)
	passes(t, sender, listener, websocket.TextMessage, []byte("question"))
	passes(t, sender, listener, websocket.BinaryMessage, nil)
	sendClose(t, sender, websocket.CloseNormalClosure)
	closedWith(t, listener, websocket.CloseNormalClosure)
	passes(t, listener, sender, websocket.BinaryMessage, make([]byte, 1<<20))
	sendClose(t, listener, websocket.CloseNormalClosure)
	closedWith(t, sender, websocket.CloseNormalClosure)
	testbed.Eventually(t, "the name is free", func() bool { return !strings.Contains(r.Operator.Run("ls"), "team") })
}

func TestAnAbortIsNoCleanEnd(t *testing.T) {
	r := start(t)
	control := r.listen("echo")
	sender, listener := r.pair(control, "echo", r.token)
	passes(t, listener, sender, websocket.TextMessage, []byte("half"))
	assert.OK(t, listener.Close())
	closedWith(t, sender, websocket.CloseAbnormalClosure)

	go func() {
		var m controlMessage
		_ = control.ReadJSON(&m)
		socket, _, _ := r.try(m.Request.Address)
		_ = socket.ReadJSON(&m)
		_ = socket.WriteJSON(map[string]any{"response": map[string]any{"statusCode": "200", "body": true}})
		body, _ := socket.NextWriter(websocket.BinaryMessage)
		_, _ = body.Write(make([]byte, 100_000))
		_ = socket.Close()
	}()
	response := r.do(t.Context(), r.HTTP(), "/echo", nil, "Accept", "text/event-stream")
	if body, err := io.ReadAll(response.Body); err == nil {
		t.Errorf("%d bytes of a cut answer read as all of it", len(body))
	}
}

func TestRefusals(t *testing.T) {
	r := start(t)
	r.listen("echo")
	r.Operator.Run("queue", "create", "orders")
	listenOnly, sendOnly := r.Operator.Key("l", "listen", "/"), r.Operator.Key("s", "send", "/")
	for _, c := range []struct{ target, token, want string }{
		{"echo?sb-hc-action=dance", r.token, "400 sb-hc-action"},
		{"echo?sb-hc-action=connect", "", "401"},
		{"absent?sb-hc-action=connect", "", "401"},
		{"echo?sb-hc-action=listen", r.tokenFor(r.Operator, "echo", -time.Hour), "401 the token expired"},
		{"echo?sb-hc-action=listen", r.tokenFor(r.Operator, "ech", time.Hour), "403"},
		{"echo?sb-hc-action=listen", sendOnly.Token("/"), "403"},
		{"echo?sb-hc-action=connect", listenOnly.Token("/"), "403"},
		{"open?sb-hc-action=listen&sb-hc-public=true", listenOnly.Token("/"), "403"},
		{"echo?sb-hc-action=listen&sb-hc-public=true", r.token, "409"},
		{"absent?sb-hc-action=connect", r.token, "404 no listener"},
		{"orders?sb-hc-action=connect", r.token, "400"},
		{"orders?sb-hc-action=listen", r.token, "409"},
		{"?sb-hc-action=listen", r.token, "400"},
		{"echo/../other?sb-hc-action=connect", r.token, "400"},
		{"echo?sb-hc-action=accept", "", "403"},
	} {
		if got := r.refused(r.address(c.target), tokenHeader, c.token); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.target, got, c.want)
		}
	}
	assert.Equal(t, "a request without a token, to which the name is hidden", testbed.Fetch(t, r.HTTP(), http.MethodGet, r.URL("/echo"), "").Status, http.StatusNotFound)
}

func TestAnonymousSenders(t *testing.T) {
	r := start(t, "--port-idle-timeout", "1s")
	control := r.listen("open", "&sb-hc-public=true")
	sender, _ := r.pair(control, "open", "")
	closedWith(t, sender, websocket.CloseAbnormalClosure)
	go answerAll(control, "welcome")
	assert.Equal(t, "the answer", testbed.Fetch(t, r.HTTP(), http.MethodGet, r.URL("/open"), "").Body, "welcome")
}

func TestRequestForms(t *testing.T) {
	r := start(t)
	control := r.listen("web")
	answers := make(chan testbed.Answer, 2)
	send := func(body string) controlMessage {
		go func() { answers <- r.fetch(http.MethodPost, "/web/x", body) }()
		return next(t, control)
	}
	first, second := send("").Request, send("").Request
	if first.Body == nil || *first.Body || first.RequestTarget != "/web/x" {
		t.Errorf("the full form is %+v", first)
	}
	assert.OK(t, control.WriteMessage(websocket.BinaryMessage, nil))
	assert.OK(t, answer(control, second.ID, "second"))
	assert.Equal(t, "the first answer", (<-answers).Body, "second")
	assert.OK(t, answer(r.dial(first.Address), first.ID, "first"))
	assert.Equal(t, "the second answer", (<-answers).Body, "first")

	short := send(strings.Repeat("x", 70_000)).Request
	if short.Body != nil || short.Method != "" {
		t.Errorf("the short form is %+v", short)
	}
	socket := r.dial(short.Address)
	full := next(t, socket).Request
	_, body, err := socket.ReadMessage()
	assert.OK(t, err)
	assert.OK(t, answer(socket, full.ID, strconv.Itoa(len(body))))
	assert.Equal(t, "the body's length", (<-answers).Body, "70000")
	closedWith(t, socket, websocket.CloseNormalClosure)

	assert.OK(t, answer(control, send("").Request.ID, strings.Repeat("x", 70_000)))
	assert.Contains(t, (<-answers).Body, "rendezvous address")

	// Another listener cannot answer in this one's place.
	pending := send("").Request
	intruder := r.listen("other")
	assert.OK(t, answer(intruder, pending.ID, "forged"))
	sendClose(t, intruder, websocket.CloseNormalClosure)
	closedWith(t, intruder, websocket.CloseNormalClosure)
	assert.OK(t, control.Close())
	got := <-answers
	assert.Equal(t, "when the listener leaves", got.Status, http.StatusBadGateway)
	assert.Equal(t, "Via on the relay's own answer", got.Header.Get("Via"), "")
}

func TestManyListenersAreBalancedAndCounted(t *testing.T) {
	const listeners, each = 30, 4
	r := start(t)
	count := func(path string) int {
		var entry struct {
			Count int `xml:"content>HybridConnectionDescription>ListenerCount"`
		}
		got := r.fetch(http.MethodGet, "/"+path+"?api-version=2016-07", "", "X-PROCESS-AT", "ServiceBus")
		assert.Contains(t, got.Body, `<HybridConnectionDescription xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect">`)
		assert.OK(t, xml.Unmarshal([]byte(got.Body), &entry))
		return entry.Count
	}
	assert.Equal(t, "listeners at first", count("pool"), 0)
	for i := range listeners {
		go answerAll(r.listen("pool", "&sb-hc-id=L"+strconv.Itoa(i)), "L"+strconv.Itoa(i))
	}
	assert.Equal(t, "listeners", count("pool"), listeners)
	served := map[string]int{}
	for range listeners * each {
		served[r.fetch(http.MethodGet, "/pool", "").Body]++
	}
	for name, requests := range served {
		assert.Equal(t, name, requests, each)
	}
	for range 3 {
		assert.Equal(t, "steered", r.fetch(http.MethodGet, "/pool", "", "Microsoft-Relay-AllowedListeners", "L3, L7", "Microsoft-Relay-DisallowedListeners", "L3").Body, "L7")
	}
	assert.Equal(t, "steered to none", r.fetch(http.MethodGet, "/pool", "", "Microsoft-Relay-AllowedListeners", "absent").Status, http.StatusNotFound)
}

func TestTokensExpireAndAreRenewed(t *testing.T) {
	r := start(t)
	old, fresh := r.Operator.Key("old", "listen,send", "/"), r.Operator.Key("fresh", "listen", "/")
	listen := func(path string) *websocket.Conn {
		return r.dial(r.address(path+"?sb-hc-action=listen"), tokenHeader, r.tokenFor(old, path, 5*time.Second))
	}
	renew := func(control *websocket.Conn, token string) {
		assert.OK(t, control.WriteJSON(map[string]any{"renewToken": map[string]string{"token": token}}))
	}
	renewed, rekeyed, cheated, lapsing := listen("renewed"), listen("rekeyed"), listen("cheated"), listen("lapsing")
	renew(renewed, r.tokenFor(old, "renewed", time.Hour))
	renew(rekeyed, r.tokenFor(fresh, "rekeyed", time.Hour))
	renew(cheated, r.tokenFor(old, "elsewhere", time.Hour))
	sender, listener := r.pair(lapsing, "lapsing", r.tokenFor(old, "lapsing", 3*time.Second))
	closedWith(t, cheated, websocket.ClosePolicyViolation)
	closedWith(t, lapsing, websocket.ClosePolicyViolation)
	passes(t, sender, listener, websocket.TextMessage, []byte("after both tokens"))
	r.pair(renewed, "renewed", r.token)

	r.Operator.Run("key", "revoke", "old")
	closedWith(t, renewed, websocket.ClosePolicyViolation)
	if _, _, err := sender.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseAbnormalClosure) {
		t.Errorf("after the revocation: %v", err)
	}
	sender, listener = r.pair(rekeyed, "rekeyed", r.token)
	passes(t, sender, listener, websocket.TextMessage, []byte("under the new key"))
}

func TestShutdownWaitsForAnswers(t *testing.T) {
	r := start(t)
	control, answers := r.listen("web"), make(chan testbed.Answer)
	go func() { answers <- r.fetch(http.MethodGet, "/web", "") }()
	request := next(t, control).Request
	r.Signal(syscall.SIGTERM)
	r.AwaitLog("shutting down")
	assert.OK(t, answer(control, request.ID, "just in time"))
	assert.Equal(t, "the answer", (<-answers).Body, "just in time")
	closedWith(t, control, websocket.CloseGoingAway)
	sendClose(t, control, websocket.CloseGoingAway)
	assert.Equal(t, "the exit status", r.Wait(), 0)
}
