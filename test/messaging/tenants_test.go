package messaging_test

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestATenantWithAllItsPollsStopsOnlyItself(t *testing.T) {
	const callers, polls = 40, 20
	operator := start(t, "--max-callers", "40")
	greedy, neighbour := operator.as(operator.Namespace("greedy")), operator.as(operator.Namespace("neighbour"))
	for _, u := range []user{greedy, neighbour} {
		u.WithInput(`{"entities": [{"kind": "queue", "path": "q"}, {"kind": "queue", "path": "other"}, {"kind": "hub", "path": "h"},
			{"kind": "queue", "path": "s", "sessions": true}, {"kind": "buffer", "path": "b", "capacity": 1}]}`).Run("apply", "-")
	}
	var polling sync.WaitGroup
	defer polling.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	// Each poll has a connection of its own.
	poll := func(u user, path string, statuses chan<- int) {
		polling.Go(func() {
			answer, _ := testbed.TryFetch(ctx, http.DefaultClient, "DELETE", "http://"+u.node.Address+"/"+path+"/messages/head?timeout=300", "",
				"Authorization", u.token, "Connection", "close")
			statuses <- answer.Status
		})
	}
	theirs, ours := make(chan int, 1), make(chan int, 2*callers)
	poll(neighbour, "q", theirs)
	for i := range 2 * callers {
		if poll(greedy, "q", ours); i >= polls {
			assert.Same(t, "a poll past the limit", <-ours, http.StatusServiceUnavailable)
		}
	}

	greedy.send("b", "which fills it")
	for _, line := range [][2]string{{"POST", "/other/messages/head"}, {"GET", "/h/partitions/0/messages"}, {"POST", "/s/sessions"}, {"POST", "/b/messages"}} {
		assert.Same(t, line[1]+" may be tried again", greedy.expect(503, line[0], line[1], "").Header.Get("Retry-After"), "1")
	}
	greedy.expect(204, "POST", "/other/messages/head?timeout=0", "")
	greedy.send("other", "ready")
	assert.Same(t, "what needs no wait", greedy.lock("other").Body, "ready")

	neighbour.expect(204, "POST", "/other/messages/head?timeout=0.01", "")
	neighbour.send("q", "theirs")
	assert.Same(t, "the neighbour's oldest poll", <-theirs, http.StatusOK)

	greedy.send("q", "ours")
	assert.Same(t, "a poll that had waited", <-ours, http.StatusOK)
	testbed.Eventually(t, "its place is free", func() bool { return greedy.fetch("POST", "/other/messages/head?timeout=0.01", "").Status == 204 })
}
