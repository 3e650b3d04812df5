//go:build linux && amd64

package soak_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
)

func TestSteppingTheClock(t *testing.T) {
	useProbedBinary(t)
	for name, check := range map[string]func(*testing.T, *testbed.Node, func()){"reservation": reservationHolds, "locks": locksKeepTheirLength} {
		for _, step := range []time.Duration{time.Hour, -time.Hour} {
			t.Run(name+" "+step.String(), func(t *testing.T) {
				t.Parallel()
				own := newClock(t)
				node := testbed.NewClient(t).With(own.variable()).StartNode()
				check(t, node, func() { own.set(step) })
			})
		}
	}
}

func reservationHolds(t *testing.T, node *testbed.Node, step func()) {
	owner, rival := node.Operator.Key("owner", "listen", "/"), node.Operator.Key("rival", "listen", "/")
	owner.Serve("expose", "a", "1").Kill()
	testbed.Eventually(t, "the listener is lost", func() bool { return node.Operator.Run("ls") == "" })
	step()
	time.Sleep(5 * time.Second) // two sweeps
	if result := rival.Try("expose", "a", "1"); !strings.Contains(result.Stderr, "reserved") {
		t.Errorf("%+v", result)
	}
}

func locksKeepTheirLength(t *testing.T, node *testbed.Node, step func()) {
	node.Operator.Run("queue", "create", "long", "--lock", "5m")
	node.Operator.Run("queue", "create", "short", "--lock", "5s")
	node.Operator.Run("queue", "create", "turns", "--lock", "5s", "--sessions")
	web, token := node.HTTP(), testbed.JSON[struct{ Token string }](node.Operator, "token", "/", "--ttl", "24h").Token
	post := func(path string) int {
		return testbed.Fetch(t, web, "POST", node.URL(path), "x", "Authorization", token).Status
	}
	const long, short, session = "/long/messages/head?timeout=0", "/short/messages/head?timeout=0", "/turns/sessions?id=a"
	for _, path := range []string{"/long/messages", "/short/messages", long, short, session} {
		if status := post(path); status != http.StatusCreated {
			t.Fatalf("%s: %d", path, status)
		}
	}
	step()
	for _, path := range []string{short, session} {
		testbed.Eventually(t, "the lock of "+path+" runs out", func() bool { return post(path) == http.StatusCreated })
	}
	if status := post(long); status != http.StatusNoContent {
		t.Errorf("a long lock has ended: %d", status)
	}
}
