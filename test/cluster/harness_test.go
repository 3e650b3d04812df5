// Package cluster_test runs three nodes on a real PostgreSQL.
package cluster_test

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/tools/tunnelload/load"
)

type rig struct {
	*testing.T
	postgres *pgtest.Server
	database string
	nodes    []*testbed.Node
	// lines are the nodes' own ways to the database.
	lines []*testbed.Forwarder
	urls  []string
	web   *http.Client
	token string
}

// start has the nodes start together, on an empty database.
func start(t *testing.T, flags ...string) *rig {
	r := &rig{T: t, postgres: pgtest.Start(t), nodes: make([]*testbed.Node, 3)}
	r.database = r.postgres.NewDatabase()
	testbed.Binary(t)
	var starting sync.WaitGroup
	for i := range r.nodes {
		via, err := url.Parse(r.database)
		r.must(err)
		r.lines = append(r.lines, testbed.StartForwarder(t, "127.0.0.1:0", via.Host))
		via.Host = r.lines[i].Address
		starting.Go(func() { r.nodes[i] = testbed.StartNode(t, append([]string{"--store", via.String()}, flags...)...) })
	}
	if starting.Wait(); t.Failed() {
		t.FailNow()
	}
	for _, node := range r.nodes {
		r.urls = append(r.urls, node.URL(""))
	}
	r.web, r.token = r.nodes[0].HTTP(), r.nodes[0].Operator.Token("/")
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// members asks the first node that answers.
func (r *rig) members() (members []cluster.Status) {
	for _, node := range r.nodes {
		if !node.Exited() {
			return testbed.JSON[[]cluster.Status](node.Operator, "node", "list")
		}
	}
	return nil
}

// owner returns the index of the running node that owns a namespace.
func (r *rig) owner(namespace string) (index int) {
	r.Helper()
	testbed.Eventually(r, "a node owns "+namespace, func() bool {
		members := r.members()
		for i, member := range members {
			// A killed node is listed for a while beside its successor at that address.
			replaced := slices.ContainsFunc(members[i+1:], func(later cluster.Status) bool { return later.Address == member.Address })
			if slices.Contains(member.Namespaces, namespace) && !replaced {
				index = slices.IndexFunc(r.nodes, func(n *testbed.Node) bool { return n.Address == member.Address })
				return !r.nodes[index].Exited()
			}
		}
		return false
	})
	return index
}

// request returns status 0 if there was no answer in time.
func (r *rig) request(ctx context.Context, node int, method, path, body string) testbed.Answer {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	answer, _ := testbed.TryFetch(ctx, r.web, method, r.urls[node]+path, body, "Authorization", r.token)
	return answer
}

func (r *rig) awaitSend(node int, queue string) {
	r.Helper()
	testbed.Eventually(r, "a send is accepted", func() bool {
		return r.request(r.Context(), node, "POST", "/"+queue+"/messages", "probe").Status == http.StatusCreated
	})
}

// tunnel starts a relayed tunnel between two nodes, with verified echoes on it.
// progress waits for more of them, and finish checks that none was lost.
func (r *rig) tunnel(path string, listener, consumer int) (progress func(), finish func() time.Duration) {
	backend, err := load.Serve("127.0.0.1:0")
	r.must(err)
	r.Cleanup(func() { backend.Close() })
	r.nodes[listener].Operator.Serve("expose", path, backend.Addr(), "--no-direct")
	entrance := r.nodes[consumer].Operator.Serve("connect", path, "--no-direct").Address
	ctx, cancel := context.WithCancel(r.Context())
	holding, err := load.Hold(ctx, entrance, testbed.Patience, 20*time.Millisecond)
	r.must(err)
	progress = func() {
		r.Helper()
		before := holding.Verified()
		testbed.Eventually(r, "more bytes are verified", func() bool { return holding.Verified() > before+1<<20 })
	}
	progress()
	return progress, func() time.Duration {
		r.Helper()
		cancel()
		stall, err := holding.Wait()
		r.must(err)
		return stall
	}
}

func (r *rig) within(limit time.Duration, what string, do func()) {
	r.Helper()
	began := time.Now()
	if do(); time.Since(began) > limit {
		r.Errorf("%s took %s, over the limit of %s", what, time.Since(began), limit)
	}
}
