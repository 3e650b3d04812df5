package socket

import (
	"errors"
	"net"
	"syscall"
	"testing"
	"time"
)

func TestAPeerThatTakesNothingIsGivenUp(t *testing.T) {
	deaf, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer deaf.Close()
	conn, err := net.Dial("tcp", deaf.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	GiveUpAfter(&Gatherer{Conn: Fast(conn)}, 200*time.Millisecond)
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := conn.Write(make([]byte, 64<<20)); !errors.Is(err, syscall.ETIMEDOUT) {
		t.Errorf("the write ended with %v", err)
	}
}
