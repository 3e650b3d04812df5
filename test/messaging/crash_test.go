package messaging_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/ledger"
)

// attempt makes a request that may be cut short, for which it returns the status 0.
func attempt(u user, method, url, body string) testbed.Answer {
	answer, _ := testbed.TryFetch(u.t.Context(), u.http, method, url, body, "Authorization", u.token)
	return answer
}

func TestKillingTheNodeLosesAndInventsNothing(t *testing.T) {
	const kills, senders = 25, 6
	u := start(t)
	u.WithInput(`{"entities": [{"kind": "topic", "path": "t"}, {"kind": "queue", "path": "out", "maxDeliveries": 1000},
		{"kind": "queue", "path": "in", "forwardTo": "t"}, {"kind": "subscription", "path": "t/subscriptions/on", "forwardTo": "out"},
		{"kind": "subscription", "path": "t/subscriptions/own", "maxDeliveries": 1000}]}`).Run("apply", "-")
	outlets, origin := []string{"out", "t/subscriptions/own"}, u.node.URL("/")
	l := ledger.New(outlets...)
	random := rand.New(rand.NewPCG(1, 2))
	var created []string

	for round := range kills {
		var clients sync.WaitGroup
		for sender := range senders {
			clients.Go(func() {
				for i, sent := 0, true; sent; i++ {
					body := fmt.Sprintf("%d-%d-%d-%s", round, sender, i, strings.Repeat("x", i%7*300))
					sent = l.Send(body, func() bool { return attempt(u, "POST", origin+"in/messages", body).Status == http.StatusCreated })
				}
			})
		}
		for _, path := range append(outlets, outlets...) {
			clients.Go(func() {
				for {
					locked := attempt(u, "POST", origin+path+"/messages/head", "")
					if locked.Status != http.StatusCreated {
						return
					}
					l.Receive(path, locked.Body, func() bool { return attempt(u, "DELETE", locked.Header.Get("Location"), "").Status == http.StatusOK })
				}
			})
		}
		clients.Go(func() { // entities that are in use as soon as they exist
			for i := 0; ; i++ {
				path := fmt.Sprintf("new/%d-%d", round, i)
				if attempt(u, "PUT", origin+path, entry("QueueDescription", "")).Status != http.StatusCreated ||
					attempt(u, "POST", origin+path+"/messages", path).Status != http.StatusCreated {
					return
				}
				created = append(created, path)
			}
		})
		goal := l.Progress() + 30
		testbed.Eventually(t, "messages flow", func() bool { return l.Progress() >= goal })
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond) // only to vary the moment
		u.node.Kill()
		clients.Wait()
		u.http.CloseIdleConnections()
		u.node.Restart()
	}

	for _, path := range outlets {
		for _, body := range u.drain(path) {
			l.Receive(path, body, func() bool { return true })
		}
	}
	for _, path := range created {
		assert.Same(t, path, u.drain(path), []string{path})
	}
	assert.Same(t, "faults", l.Broken(), nil)
	assert.Same(t, "names in the registry", strings.Count(u.Run("ls", "new"), "queue"), strings.Count(u.Run("export", "new"), `"kind"`))
}
