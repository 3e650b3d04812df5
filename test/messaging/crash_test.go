package messaging_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
)

// ledger is what clients know of each message while their node keeps dying.
type ledger struct {
	mu                      sync.Mutex
	attempted, acknowledged map[string]bool
	completing, completed   map[string]bool // by where it arrived, then its body
	faults                  []string
}

func (l *ledger) note(set map[string]bool, key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	set[key] = true
}

func (l *ledger) delivered(path, body string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.attempted[body] {
		l.faults = append(l.faults, fmt.Sprintf("%s invented %.60q", path, body))
	}
	if l.completed[path+body] {
		l.faults = append(l.faults, fmt.Sprintf("%s returned %.60q after it was completed", path, body))
	}
	l.completing[path+body] = true
}

func (l *ledger) progress() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return min(len(l.acknowledged), len(l.completed))
}

// attempt makes a request that may be cut short, for which it returns the status 0.
func attempt(u user, method, url, body string) testbed.Answer {
	request, _ := http.NewRequest(method, url, strings.NewReader(body))
	request.Header.Set("Authorization", u.token)
	response, err := u.http.Do(request)
	if err != nil {
		return testbed.Answer{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return testbed.Answer{}
	}
	return testbed.Answer{Status: response.StatusCode, Header: response.Header, Body: string(text)}
}

func TestKillingTheNodeLosesAndInventsNothing(t *testing.T) {
	const kills, senders = 25, 6
	u := start(t)
	u.WithInput(`{"entities": [{"kind": "topic", "path": "t"}, {"kind": "queue", "path": "out", "maxDeliveries": 1000},
		{"kind": "queue", "path": "in", "forwardTo": "t"}, {"kind": "subscription", "path": "t/subscriptions/on", "forwardTo": "out"},
		{"kind": "subscription", "path": "t/subscriptions/own", "maxDeliveries": 1000}]}`).Run("apply", "-")
	outlets, origin := []string{"out", "t/subscriptions/own"}, u.node.URL("/")
	l := &ledger{attempted: map[string]bool{}, acknowledged: map[string]bool{}, completing: map[string]bool{}, completed: map[string]bool{}}
	random := rand.New(rand.NewPCG(1, 2))
	var created []string

	for round := range kills {
		var clients sync.WaitGroup
		for sender := range senders {
			clients.Go(func() {
				for i, status := 0, http.StatusCreated; status == http.StatusCreated; i++ {
					body := fmt.Sprintf("%d-%d-%d-%s", round, sender, i, strings.Repeat("x", i%7*300))
					l.note(l.attempted, body)
					if status = attempt(u, "POST", origin+"in/messages", body).Status; status == http.StatusCreated {
						l.note(l.acknowledged, body)
					}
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
					if l.delivered(path, locked.Body); attempt(u, "DELETE", locked.Header.Get("Location"), "").Status == http.StatusOK {
						l.note(l.completed, path+locked.Body)
					}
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
		goal := l.progress() + 30
		testbed.Eventually(t, "messages flow", func() bool { return l.progress() >= goal })
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond) // only to vary the moment
		u.node.Kill()
		clients.Wait()
		u.http.CloseIdleConnections()
		u.node.Restart()
	}

	for _, path := range outlets {
		for _, body := range u.drain(path) {
			l.delivered(path, body)
			l.completed[path+body] = true
		}
	}
	for body := range l.attempted {
		first, second := l.completing[outlets[0]+body], l.completing[outlets[1]+body]
		if first != second || l.acknowledged[body] && !first {
			t.Errorf("%.20s (acknowledged: %t) reached the queue: %t, the subscription: %t", body, l.acknowledged[body], first, second)
		}
	}
	for _, path := range created {
		same(t, path, u.drain(path), []string{path})
	}
	same(t, "faults", l.faults, nil)
	same(t, "names in the registry", strings.Count(u.Run("ls", "new"), "queue"), strings.Count(u.Run("export", "new"), `"kind"`))
}
