package wsconn

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

// dial returns a connection whose peer does what serve does, and then nothing.
func dial(t *testing.T, serve func(net.Conn)) net.Conn {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ws, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			defer ws.Close()
			serve(New(ws))
			<-t.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	ws, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(server.URL, "http"), nil)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	t.Cleanup(func() { ws.Close() })
	return New(ws)
}

// The write is thousands of frames, and is still moving when the deadline is set.
func TestADeadlineReachesAWriteInProgress(t *testing.T) {
	begun := make(chan struct{})
	conn := dial(t, func(peer net.Conn) {
		_, _ = peer.Read(make([]byte, 1))
		close(begun)
	})
	go func() {
		<-begun
		_ = conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	}()
	if _, err := conn.Write(make([]byte, 64<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("Write: %v", err)
	}
}

func TestADeadlineThatPassesBetweenWritesBreaksNothing(t *testing.T) {
	conn := dial(t, func(peer net.Conn) { _, _ = io.CopyN(peer, peer, 1) })
	_ = conn.SetWriteDeadline(time.Unix(1, 0))
	if _, err := conn.Write([]byte("a")); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a late Write: %v", err)
	}
	_ = conn.SetWriteDeadline(time.Time{})
	echo := []byte("b")
	if _, err := conn.Write(echo); err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Read(echo); err != nil || string(echo) != "b" {
		t.Errorf("read %q: %v", echo, err)
	}
}
