package access_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/wire"
)

// dial opens a WebSocket, or returns nil and why not.
func (w world) dial(c caller, path string) (*websocket.Conn, outcome) {
	header := http.Header{}
	for pair := range slices.Chunk(c.header(), 2) {
		header.Set(pair[0], pair[1])
	}
	conn, answer, err := websocket.DefaultDialer.DialContext(w.Context(), "ws://"+w.node.Address+c.fill(path), header)
	if answer == nil {
		w.Fatal(err)
	}
	defer answer.Body.Close()
	if err == nil {
		_ = conn.SetReadDeadline(time.Now().Add(testbed.Patience))
		return conn, outcome{}
	}
	body, _ := io.ReadAll(answer.Body)
	got := outcomeOf(answer.StatusCode, answer.Header, string(body))
	if got.code == "" {
		got.code = "not a WebSocket"
	}
	return nil, got
}

// control sends one request on a control channel of its own.
func (w world) control(c caller, fields string) (reply wire.Message, _ outcome) {
	conn, refusal := w.dial(c, wire.ControlPath)
	if conn == nil {
		return reply, refusal
	}
	defer conn.Close()
	err := conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"v": %d, "id": 1, %s}`, wire.Version, c.fill(fields)))
	for err == nil && reply.Type != wire.TypeReply && reply.Type != wire.TypeGoodbye {
		err = conn.ReadJSON(&reply)
	}
	if err != nil {
		w.Fatal(err)
	}
	if reply.Error != nil {
		return reply, outcome{reply.Error.Code, reply.Error.Message}
	}
	return reply, outcome{}
}

func controlOperations() []operation {
	ask := func(rights keys.Rights, fields string) operation {
		return operation{name: "control " + fields, rights: rights, try: func(w world, c caller) outcome {
			_, got := w.control(c, fields)
			return got
		}}
	}
	const resolve = `"type": "resolve", "path": "@/tcp"`
	return []operation{
		ask(keys.Listen, `"type": "listen", "path": "@/private", "instance": "1", "listen": {"kind": "stream"}`),
		ask(keys.Listen|keys.Publish, `"type": "listen", "path": "@/public", "instance": "2", "listen": {"kind": "http", "front": {"public": true}}`),
		ask(keys.Send, resolve),
		{name: "control introduce", rights: keys.Send, try: func(w world, c caller) outcome {
			found, _ := w.control(w.holderOf(w.node.Operator), resolve)
			_, got := w.control(c, `"type": "introduce", "path": "@/tcp", "instance": "`+found.Endpoint.Listeners[0].Instance+`"`)
			return got
		}},
	}
}

func socket(rights keys.Rights, path string) operation {
	return operation{name: "WebSocket " + path, rights: rights, hides: true, try: func(w world, c caller) outcome {
		conn, got := w.dial(c, path)
		if conn != nil {
			_ = conn.Close()
		}
		return got
	}}
}

// description asks for a Hybrid Connection's runtime information.
func description(path string) operation {
	return operation{name: "describe " + path, rights: keys.Listen, try: func(w world, c caller) outcome {
		return w.request(c, "GET "+path, "", "X-Process-At", "ServiceBus")
	}}
}

func relayOperations() []operation {
	return append(
		requests(operation{rights: keys.Send, hides: true},
			"GET /@/web/", "POST /@/web/form | x", "PUT /@/web/a/b | x", "POST /@/oneway/messages | x", "GET /@/hybrid/page", "POST /@/hybrid"),
		operation{name: "GET site.example", rights: keys.Send, try: func(w world, c caller) outcome {
			if c.home != home {
				return outcome{code: "a domain has no other spelling"}
			}
			return w.request(c, "GET /", "", "Host", "site.example")
		}},
		socket(keys.Listen, "/$hc/@/azure?sb-hc-action=listen"), socket(keys.Send, "/$hc/@/hybrid?sb-hc-action=connect"),
		socket(keys.Send, "/$hc/@/tcp?sb-hc-action=connect"), socket(keys.Send, "/@/tcp"), socket(keys.Send, "/@/hybrid"))
}

// listenAsAzure takes every sender of a Hybrid Connection, until the test ends.
func (w world) listenAsAzure(path string) {
	conn, refusal := w.dial(w.holderOf(w.node.Operator), "/$hc/"+path+"?sb-hc-action=listen")
	if conn == nil {
		w.Fatal(refusal)
	}
	_ = conn.SetReadDeadline(time.Time{})
	w.Cleanup(func() { _ = conn.Close() })
	go func() {
		dialer := websocket.Dialer{TLSClientConfig: w.node.TLS()}
		for {
			_, encoded, err := conn.ReadMessage()
			if err != nil {
				return
			}
			var message struct{ Accept, Request *struct{ Address, ID string } }
			_ = json.Unmarshal(encoded, &message)
			w.reached.Add(1)
			if message.Request != nil {
				_ = conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"response": {"requestId": %q, "statusCode": 200}}`, message.Request.ID))
			} else if message.Accept != nil {
				if sender, answer, err := dialer.Dial(message.Accept.Address, nil); err == nil {
					_, _ = answer.Body.Close(), sender.Close()
				}
			}
		}
	}()
}
