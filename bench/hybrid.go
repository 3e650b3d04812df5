package main

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/testbed"
)

const (
	hybridAnswer = "a small answer\n"
	noRelay      = "No relay"
)

// Hybrid measures Azure Relay's protocol. Nothing else that serves it runs on one's
// own machine, so it is set beside the same work done without a relay.
func (Suites) Hybrid(b *Bench) {
	node := testbed.StartNode(b)
	header := http.Header{"ServiceBusAuthorization": {node.Operator.Token("bench")}}
	address := "wss://" + node.Host + "/$hc/bench?sb-hc-action="
	dialer := hybridDialer(node.TLS())
	control, _, err := dialer.Dial(address+"listen", header)
	b.Must(err)
	b.Cleanup(func() { control.Close() })
	go listenAsAzure(control, dialer)

	plain := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !websocket.IsWebSocketUpgrade(r) {
			fmt.Fprint(w, hybridAnswer)
		} else if socket, err := (&websocket.Upgrader{ReadBufferSize: dialer.ReadBufferSize}).Upgrade(w, r, nil); err == nil {
			echoTexts(socket)
		}
	}))
	b.Cleanup(plain.Close)
	plainTLS := plain.Client().Transport.(*http.Transport).TLSClientConfig

	b.Report(Table{
		Title: "Hybrid Connections", Subject: viaRelay, Peers: []string{noRelay},
		Method: "A sender and a listener on gorilla/websocket, over TLS, through a node and straight to each other. Small answers travel on the control channel.",
		Figures: []Figure{
			{Key: "bulk", Name: "One WebSocket, 64 KiB messages", Unit: "MB/s"},
			{Key: "echo", Name: "Round trips of 64 bytes", Unit: "1/s"},
			{Key: "connect", Name: "New WebSockets, 8 at once", Unit: "1/s"},
			{Key: "http1", Name: "Requests, 1 connection", Unit: "1/s"},
			{Key: "http64", Name: "Requests, 64 connections", Unit: "1/s"},
		},
	}, b.Measure(
		hybridSender{b, address + "connect", node.URL("/bench"), header, node.TLS()}.contender(viaRelay),
		hybridSender{b, "ws" + strings.TrimPrefix(plain.URL, "http"), plain.URL, header, plainTLS}.contender(noRelay)))
}

func hybridDialer(trust *tls.Config) *websocket.Dialer {
	return &websocket.Dialer{TLSClientConfig: trust, ReadBufferSize: 64 << 10, WriteBufferSize: 64 << 10, HandshakeTimeout: 10 * time.Second}
}

// listenAsAzure serves a control channel until it closes.
func listenAsAzure(control *websocket.Conn, dialer *websocket.Dialer) {
	for {
		var message struct{ Accept, Request *struct{ Address, ID string } }
		_, text, err := control.ReadMessage()
		if err != nil || json.Unmarshal(text, &message) != nil {
			return
		}
		if message.Accept != nil {
			go func() {
				if socket, _, err := dialer.Dial(message.Accept.Address, nil); err == nil {
					echoTexts(socket)
				}
			}()
			continue
		}
		// The next read notices a failure.
		_ = control.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"response":{"requestId":%q,"statusCode":200,"body":true}}`, message.Request.ID))
		_ = control.WriteMessage(websocket.BinaryMessage, []byte(hybridAnswer))
	}
}

// echoTexts answers each text message, and only reads binary ones.
func echoTexts(socket *websocket.Conn) {
	defer socket.Close()
	for {
		kind, message, err := socket.NextReader()
		if err != nil {
			return
		}
		if kind == websocket.TextMessage {
			text, _ := io.ReadAll(message)
			_ = socket.WriteMessage(kind, text) // the next read notices
		} else {
			_, _ = io.Copy(io.Discard, message)
		}
	}
}

type hybridSender struct {
	b                  *Bench
	socketURL, httpURL string
	header             http.Header
	trust              *tls.Config
}

func (s hybridSender) contender(name string) Contender {
	transport := &http.Transport{TLSClientConfig: s.trust, MaxIdleConnsPerHost: 64, DisableCompression: true}
	s.b.Cleanup(transport.CloseIdleConnections)
	dialer, d := hybridDialer(s.trust), s.b.Duration(time.Second)
	small, large := []byte(strings.Repeat("x", 64)), make([]byte, 64<<10)
	roundTrip := func(socket *websocket.Conn) error {
		if err := socket.WriteMessage(websocket.TextMessage, small); err != nil {
			return err
		}
		_, got, err := socket.ReadMessage()
		if err == nil && len(got) != len(small) {
			err = fmt.Errorf("got back %q", got)
		}
		return err
	}
	connect := func() error {
		socket, _, err := dialer.Dial(s.socketURL, s.header)
		if err != nil {
			return err
		}
		defer socket.Close()
		return roundTrip(socket)
	}
	get := func() error {
		request, _ := http.NewRequest(http.MethodGet, s.httpURL, nil)
		request.Header = s.header
		return expectBody(transport, request, hybridAnswer)
	}
	return Contender{name, func() (Sample, error) {
		socket, _, err := dialer.Dial(s.socketURL, s.header)
		if err != nil {
			return nil, err
		}
		defer socket.Close()
		sample := Sample{}
		for _, c := range []struct {
			key     string
			callers int
			call    func() error
		}{{"echo", 1, func() error { return roundTrip(socket) }}, {"connect", 8, connect}, {"http64", 64, get}, {"http64", 64, get}, {"http1", 1, get}} { // the first 64 open the connections
			if sample[c.key], err = callRate(c.callers, d, c.call); err != nil {
				return nil, err
			}
		}
		began, sent := time.Now(), 0
		for ; err == nil && time.Since(began) < d; sent += len(large) {
			err = socket.WriteMessage(websocket.BinaryMessage, large)
		}
		if err == nil {
			err = roundTrip(socket) // so all has arrived
		}
		sample["bulk"] = float64(sent) / 1e6 / time.Since(began).Seconds()
		return sample, err
	}}
}

func expectBody(transport http.RoundTripper, request *http.Request, want string) error {
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if err == nil && string(got) != want {
		err = fmt.Errorf("got %s: %.200q", response.Status, got)
	}
	return err
}
