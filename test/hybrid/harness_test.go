// Package hybrid tests Hybrid Connections through the built binary.
package hybrid

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

const tokenHeader = "ServiceBusAuthorization"

type relay struct {
	*testbed.Node
	t     *testing.T
	token string
}

func start(t *testing.T, flags ...string) relay {
	t.Parallel()
	node := testbed.StartNode(t, flags...)
	return relay{node, t, node.Operator.Token("/")}
}

func (r relay) address(target string) string { return "wss://" + r.Host + "/$hc/" + target }

func (r relay) keyOf(user testbed.Client) sas.Connection {
	key, err := sas.ParseConnection(user.ConnectionString())
	assert.OK(r.t, err)
	return key
}

// tokenFor signs as Azure's .NET client does.
func (r relay) tokenFor(user testbed.Client, path string, life time.Duration) string {
	key := r.keyOf(user)
	return sas.Sign("http://localhost/"+path+"/", key.KeyName, key.Secret, time.Now().Add(life))
}

func (r relay) try(address string, header ...string) (*websocket.Conn, *http.Response, error) {
	headers := http.Header{}
	for i := 0; i < len(header); i += 2 {
		headers.Add(header[i], header[i+1])
	}
	dialer := websocket.Dialer{TLSClientConfig: r.TLS(), HandshakeTimeout: testbed.Patience}
	socket, response, err := dialer.Dial(address, headers)
	if err == nil {
		r.t.Cleanup(func() { _ = socket.Close() })
		_ = socket.SetReadDeadline(time.Now().Add(testbed.Patience))
		socket.SetCloseHandler(func(int, string) error { return nil }) // so that it can half-close
	}
	return socket, response, err
}

func (r relay) dial(address string, header ...string) *websocket.Conn {
	r.t.Helper()
	socket, response, err := r.try(address, header...)
	if err != nil {
		r.t.Fatalf("dial: %v: %+v", err, response)
	}
	return socket
}

// refused returns the status line of a handshake that must fail.
func (r relay) refused(address string, header ...string) string {
	r.t.Helper()
	_, response, err := r.try(address, header...)
	if err == nil || response == nil {
		r.t.Fatalf("%s was not refused: %v", address, err)
	}
	return response.Status
}

func (r relay) listen(path string, query ...string) *websocket.Conn {
	r.t.Helper()
	return r.dial(r.address(path+"?sb-hc-action=listen"+strings.Join(query, "")), tokenHeader, r.token)
}

type handshake struct {
	socket   *websocket.Conn
	response *http.Response
}

// call begins a sender's handshake, which ends only once a listener has answered.
func (r relay) call(address string, header ...string) <-chan handshake {
	done := make(chan handshake, 1)
	go func() {
		socket, response, _ := r.try(address, header...)
		done <- handshake{socket, response}
	}()
	return done
}

// pair joins a new sender to the listener of path.
func (r relay) pair(control *websocket.Conn, path, token string) (sender, listener *websocket.Conn) {
	r.t.Helper()
	calling := r.call(r.address(path+"?sb-hc-action=connect"), tokenHeader, token)
	listener = r.dial(next(r.t, control).Accept.Address)
	return (<-calling).socket, listener
}

func (r relay) fetch(method, target, body string, header ...string) testbed.Answer {
	r.t.Helper()
	return testbed.Fetch(r.t, r.HTTP(), method, r.URL(target), body, append(header, tokenHeader, r.token)...)
}

type controlMessage struct {
	Accept struct {
		Address, ID    string
		ConnectHeaders map[string]string
		RemoteEndpoint struct{ Address string }
	}
	Request struct {
		Address, ID, RequestTarget, Method string
		RequestHeaders                     map[string]string
		Body                               *bool
	}
}

func next(t *testing.T, socket *websocket.Conn) (m controlMessage) {
	t.Helper()
	assert.OK(t, socket.ReadJSON(&m))
	return m
}

func answer(socket *websocket.Conn, id, body string) error {
	text, _ := json.Marshal(map[string]any{"response": map[string]any{"requestId": id, "statusCode": 200, "body": true}})
	if err := socket.WriteMessage(websocket.TextMessage, text); err != nil {
		return err
	}
	return socket.WriteMessage(websocket.BinaryMessage, []byte(body))
}

// answerAll answers each small request with name.
func answerAll(control *websocket.Conn, name string) {
	for {
		var m controlMessage
		if control.ReadJSON(&m) != nil || answer(control, m.Request.ID, name) != nil {
			return
		}
	}
}

// passes checks that a message written to one socket is read from the other.
func passes(t *testing.T, from, to *websocket.Conn, kind int, message []byte) {
	t.Helper()
	written := make(chan error, 1)
	go func() { written <- from.WriteMessage(kind, message) }()
	gotKind, got, err := to.ReadMessage()
	if err != nil || gotKind != kind || !bytes.Equal(got, message) {
		t.Fatalf("sent %d bytes of type %d, got %d of type %d: %v", len(message), kind, len(got), gotKind, err)
	}
	assert.OK(t, <-written)
}

func sendClose(t *testing.T, socket *websocket.Conn, status int) {
	t.Helper()
	assert.OK(t, socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(status, "")))
}

func closedWith(t *testing.T, socket *websocket.Conn, status int) {
	t.Helper()
	_, message, err := socket.ReadMessage()
	if !websocket.IsCloseError(err, status) {
		t.Fatalf("want the status %d, got %.80q, %v", status, message, err)
	}
}
