package messaging_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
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

func TestAWhollyFullDiskStopsOnlyWhatMustBeStored(t *testing.T) {
	// Too small for a ballast or reserved logs, so that the first write finds it full.
	folder := testbed.SmallDisk(t, 200)
	entities := filepath.Join(t.TempDir(), "entities.json")
	declare := func(queue string) {
		assert.OK(t, os.WriteFile(entities, fmt.Appendf(nil, `{"entities": [{"kind": "queue", "path": %q}]}`, queue), 0o600))
	}
	declare("q")
	u := start(t, "--data", filepath.Join(folder, "data"), "--apply", entities)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "relayed") }))
	defer target.Close()
	var urls []string
	publish := func(path string) {
		u.Serve("expose", path, target.URL, "--public", "--no-direct")
		urls = append(urls, u.node.URL("/"+path+"/"), "http://"+u.Serve("connect", path, "--no-direct").Address)
	}
	relays := func() {
		for _, url := range urls {
			testbed.Eventually(t, url+" answers", func() bool {
				answer, _ := testbed.TryFetch(t.Context(), u.http, "GET", url, "")
				return answer.Body == "relayed"
			})
		}
	}
	refusesWrites := func() {
		testbed.Eventually(t, "the store gives up", func() bool {
			result := u.Try("key", "create", rand.Text(), "--rights", "send", "--path", "/")
			return result.Status == 1 && strings.Contains(result.Stderr, "disk is full")
		})
		u.Try("key", "create", "refused", "--rights", "send", "--path", "/").Expect(t, 1, "disk is full", "free space")
		assert.Contains(t, u.expect(503, "DELETE", "/q/messages/head?timeout=0", "").Body, "disk is full", "free space")
		assert.Contains(t, u.expect(503, "POST", "/q/messages", "refused").Body, "disk is full", "free space")
	}
	recovers := func(queue string) {
		testbed.Eventually(t, "sends work", func() bool { return u.fetch("POST", "/"+queue+"/messages", "after").Status == http.StatusCreated })
	}
	u.send("q", "before")
	publish("before")

	release := testbed.FillDisk(t, folder)
	refusesWrites()
	publish("meanwhile")
	relays()
	release()
	recovers("q")

	release = testbed.FillDisk(t, folder)
	refusesWrites()
	assert.Same(t, "the status after SIGTERM", u.node.Stop(), 0)
	declare("later")
	u.node.Restart()
	publish("restarted")
	relays()
	refusesWrites()
	release()
	recovers("later")
	relays()

	u.node.Restart()
	assert.Same(t, "the first message", u.expect(200, "DELETE", "/q/messages/head", "").Body, "before")
	assert.Same(t, "the second", u.expect(200, "DELETE", "/q/messages/head", "").Body, "after")
	if keys := u.Run("key", "list"); strings.Contains(keys, "refused") {
		t.Error(keys)
	}
}
