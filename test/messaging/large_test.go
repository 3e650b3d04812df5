package messaging_test

import (
	"crypto/rand"
	"testing"
)

func TestTheLargestMessageTakesBoundedMemory(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "large", "--max-message-size", "100MiB")
	body := make([]byte, 100<<20)
	_, _ = rand.Read(body)
	for range 2 {
		u.send("large", string(body))
		if u.expect(200, "DELETE", "/large/messages/head", "").Body != string(body) {
			t.Fatal("it came back changed")
		}
	}
	if peak := u.node.Memory("VmHWM") >> 20; peak > 520 {
		t.Errorf("the node took %d MiB", peak)
	}
}
