package web

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/browser"
)

// chat is a web app that signs in by a redirect, and talks over a WebSocket. That
// has gorilla's default check that Origin matches Host.
func chat(w http.ResponseWriter, r *http.Request) {
	_, signedOut := r.Cookie("session")
	switch {
	case r.URL.Path == "/sign-in":
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "zoe", Path: "/", HttpOnly: true})
		http.Redirect(w, r, "/", http.StatusFound)
	case signedOut != nil:
		http.Redirect(w, r, "/sign-in", http.StatusFound)
	case r.URL.Path == "/chat.js":
		w.Header().Set("Content-Type", "text/javascript")
		fmt.Fprint(w, `const socket = new WebSocket(new URL('socket', location));
			socket.onopen = () => socket.send('héllo');
			socket.onmessage = (event) => { document.body.textContent = event.data; };
			socket.onclose = (event) => { document.title = 'closed ' + event.code; };`)
	case r.URL.Path == "/socket":
		socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer socket.Close()
		_, message, _ := socket.ReadMessage()
		_ = socket.WriteMessage(websocket.TextMessage, append([]byte("you said "), message...))
		_ = socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(4001, ""))
		_, _, _ = socket.ReadMessage()
	default:
		fmt.Fprint(w, `<!doctype html><meta charset="utf-8"><body><script src="chat.js"></script>`)
	}
}

func TestWebAppInChromium(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	node.Operator.Serve("expose", "team/chat", "http://"+startTarget(t, chat), "--public", "--domain", "chat.test")
	node.Operator.Serve("expose", "team/other", "http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s with cookies %q", r.Header.Get("X-Forwarded-Prefix"), r.Header.Get("Cookie"))
	}), "--public")
	_, port, _ := net.SplitHostPort(node.Address)

	b := browser.Start(t)
	for _, url := range []string{node.URL("/team/chat"), "https://chat.test:" + port + "/"} {
		b.Open(url)
		b.Await(`document.title === 'closed 4001'`)
		assert.Equal(t, "the page", b.Text("document.body.textContent"), "you said héllo")
		assert.Equal(t, "the protocol", b.Text("performance.getEntriesByType('navigation')[0].nextHopProtocol"), "h2")
	}
	b.Open(node.URL("/team/other/"))
	assert.Equal(t, "a neighbour", b.Text("document.body.textContent"), `/team/other with cookies ""`)
}
