package hubs_test

import (
	"net/http"
	"testing"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
)

func TestAHubOutlivesItsOwnerInACluster(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t).NewDatabase()
	owner := withHub(t, testbed.StartNode(t, "--store", database), "--partitions", "1")
	r := owner
	r.node = testbed.StartNode(t, "--store", database)
	r.cli = r.node.Operator

	r.check(r.send(r.producer(), to("0"), "a", "b"))
	r.expect(http.StatusCreated, post, "/partitions/0/messages", "c")
	r.receive(r.reader(defaultGroup, "0", fromStart()), "a", "b", "c")
	same(r, "through the other node", r.tail("--group", "g", "--count", "2"), "a b")

	owner.node.Kill()
	testbed.Eventually(t, "the other node has taken over", func() bool { return r.cli.Try("hub", "show", hub).Status == 0 })
	r.check(r.send(r.producer(), to("0"), "d"))
	same(r, "from the checkpoint", r.tail("--group", "g"), "c d")
}
