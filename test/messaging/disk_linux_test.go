package messaging_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestANearlyFullDiskRefusesOnlySends(t *testing.T) {
	folder := testbed.SmallDisk(t, 512)
	u := start(t, "--data", filepath.Join(folder, "data"))
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "relayed") }))
	defer target.Close()
	u.Run("queue", "create", "q")
	u.Run("buffer", "create", "b")
	body := make([]byte, 200<<10)
	send := func() testbed.Answer {
		rand.Read(body) // so that it does not compress
		return u.fetch("POST", "/q/messages", string(body))
	}

	for round := range 2 {
		sent, refusal := 0, send()
		for ; refusal.Status == http.StatusCreated; refusal = send() {
			sent++
		}
		if refusal.Status != http.StatusForbidden || !strings.Contains(refusal.Body, "disk is nearly full") || sent < 300 {
			t.Fatalf("round %d, after %d messages: %d %s", round, sent, refusal.Status, refusal.Body)
		}
		u.send("b", "in memory")
		path := fmt.Sprint("web", round)
		u.Serve("expose", path, target.Listener.Addr().String(), "--no-direct")
		local := u.Serve("connect", path, "--no-direct").Address
		assert.Same(t, "the relay's answer", testbed.Fetch(t, u.http, "GET", "http://"+local, "").Body, "relayed")
		for range sent {
			u.expect(200, "DELETE", u.lock("q").Header.Get("Location"), "")
		}
		u.expect(204, "DELETE", "/q/messages/head?timeout=0", "")
		// An empty store keeps its reserve and some logs.
		testbed.Eventually(t, "the space has come back", func() bool {
			used, _ := testbed.DiskUsage(t, folder)
			return used < 200<<20 && send().Status == http.StatusCreated
		})
		u.drain("q")
	}
}
