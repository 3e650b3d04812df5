package hybrid

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// The sender, the control channel and the rendezvous socket each come to another node.
func TestAcrossThreeNodes(t *testing.T) {
	database := pgtest.Start(t).NewDatabase()
	home := start(t, "--store", database)
	entrance, third := home, home
	entrance.Node, third.Node = testbed.StartNode(t, "--store", database), testbed.StartNode(t, "--store", database)
	elsewhere := func(address string) string { return strings.Replace(address, home.Host, third.Host, 1) }

	control := home.listen("echo", "&sb-hc-id=first")
	calling := entrance.call(entrance.address("echo/room?a=1&sb-hc-action=connect&sb-hc-id=trace"), tokenHeader, home.token, "Sec-WebSocket-Protocol", "chat")
	accept := next(t, control).Accept
	assert.Contains(t, accept.Address, "/$hc/echo/room?a=1&")
	assert.Equal(t, "the id and the caller", accept.ID+" "+accept.RemoteEndpoint.Address, "trace 127.0.0.1")
	for name := range accept.ConnectHeaders {
		assert.Equal(t, name+" is the relay's own", strings.HasPrefix(name, "Halfway") || strings.EqualFold(name, tokenHeader), false)
	}
	listener := third.dial(elsewhere(accept.Address), "Sec-WebSocket-Protocol", "chat")
	assert.OK(t, listener.WriteMessage(websocket.TextMessage, []byte("greeting")))
	sender := (<-calling).socket
	_, greeting, _ := sender.ReadMessage()
	assert.Equal(t, "the subprotocol and the greeting", sender.Subprotocol()+" "+string(greeting), "chat greeting")
	passes(t, sender, listener, websocket.BinaryMessage, make([]byte, 2<<20))
	sendClose(t, sender, websocket.CloseNormalClosure)
	closedWith(t, listener, websocket.CloseNormalClosure)
	passes(t, listener, sender, websocket.TextMessage, []byte("after the half-close"))
	assert.OK(t, listener.Close())
	closedWith(t, sender, websocket.CloseAbnormalClosure)

	calling = entrance.call(entrance.address("echo?sb-hc-action=connect"), tokenHeader, home.token)
	assert.Contains(t, third.refused(elsewhere(next(t, control).Accept.Address)+"&sb-hc-statusCode=402&sb-hc-statusDescription=Pay"), "410")
	assert.Equal(t, "the rejection", (<-calling).response.Status, "402 Pay")

	go answerAll(control, "first")
	go answerAll(third.listen("echo"), "second")
	for range 3 {
		assert.Equal(t, "steered", entrance.fetch(http.MethodGet, "/echo", "", "Microsoft-Relay-AllowedListeners", "first").Body, "first")
	}

	home.hyco(home.Operator, "https", "both")
	assert.Contains(t, entrance.refused(entrance.address("both?sb-hc-action=connect"), tokenHeader, home.token), "404 no listener of /both takes WebSockets")
	third.hyco(home.Operator, "ws", "both")
	testbed.Eventually(t, "the entrance knows both listeners", func() bool {
		return strings.Contains(entrance.fetch(http.MethodGet, "/both", "", "X-PROCESS-AT", "ServiceBus").Body, "<ListenerCount>2<")
	})
	for _, size := range []int{0, 10, 1 << 20} {
		body := strings.Repeat("x", size)
		assert.Equal(t, "the target", checkEcho(t, entrance.fetch(http.MethodPost, "/both/a%2Fb/echo?c", body).Body, body).URL, "/both/a%2Fb/echo?c")
		assert.Equal(t, "the length of an answer", len(entrance.fetch(http.MethodGet, "/both/bytes?size="+strconv.Itoa(size), "").Body), size)
		socket := entrance.dial(entrance.address("both?sb-hc-action=connect"), tokenHeader, home.token)
		passes(t, socket, socket, websocket.TextMessage, []byte("hello"))
	}
}
