package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/tools/ledger"
)

func TestAFailoverToASynchronousStandbyLosesNothing(t *testing.T) {
	t.Parallel()
	primary := pgtest.Start(t)
	database := primary.NewDatabase()
	standby := primary.StartStandby()
	both := strings.Replace(database, primary.Address, primary.Address+","+standby.Address, 1)
	nodes := []*testbed.Node{testbed.StartNode(t, "--store", both), testbed.StartNode(t, "--store", both)}
	nodes[0].Operator.Run("queue", "create", "q")
	web, token := nodes[0].HTTP(), nodes[0].Operator.Token("/")
	request := func(node *testbed.Node, method, path, body string) testbed.Answer {
		answer, _ := testbed.TryFetch(t.Context(), web, method, node.URL(path), body, "Authorization", token)
		return answer
	}

	l := ledger.New("q")
	var sent, acknowledged atomic.Int64
	var stopping atomic.Bool
	var senders sync.WaitGroup
	stop := func() {
		stopping.Store(true)
		senders.Wait()
	}
	defer stop()
	for _, node := range nodes {
		senders.Go(func() {
			for !stopping.Load() {
				body := fmt.Sprint(sent.Add(1))
				if l.Send(body, func() bool { return request(node, "POST", "/q/messages", body).Status == http.StatusCreated }) {
					acknowledged.Add(1)
				} else {
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
	}
	progress := func() {
		before := acknowledged.Load()
		testbed.Eventually(t, "sends are acknowledged", func() bool { return acknowledged.Load() > before+50 })
	}
	progress()
	primary.Crash()
	standby.Promote()
	progress()
	stop()

	testbed.Eventually(t, "the queue is empty", func() bool {
		answer := request(nodes[1], "DELETE", "/q/messages/head?timeout=0", "")
		for ; answer.Status == http.StatusOK; answer = request(nodes[1], "DELETE", "/q/messages/head?timeout=0", "") {
			l.Receive("q", answer.Body, func() bool { return true })
		}
		return answer.Status == http.StatusNoContent
	})
	if broken := l.Broken(); len(broken) > 0 {
		t.Error(broken)
	}
}
