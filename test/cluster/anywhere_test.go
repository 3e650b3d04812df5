package cluster_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/engine"
	"example.com/halfway/internal/testbed"
)

func TestAnyNodeServesAnyRequest(t *testing.T) {
	t.Parallel()
	entities := filepath.Join(t.TempDir(), "entities.json")
	if err := os.WriteFile(entities, []byte(`{"UserConfig":{"Namespaces":[{"Name":"x","Queues":[{"Name":"shop/orders"}]}]}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	r := start(t, "--apply", entities)
	for i, node := range r.nodes {
		next := r.nodes[(i+1)%len(r.nodes)]
		// A key is good on every node at once, and so is the first node's CA.
		user := node.Operator.Key(fmt.Sprint("k", i), "listen,send", "/").With("HALFWAY_CA=" + r.nodes[0].CAFile)
		user.Via(next.Host).Run("send", "shop/orders", "hello")
		if got := user.Run("receive", "shop/orders"); strings.TrimSpace(got) != "hello" {
			t.Errorf("node %d: %q", i, got)
		}
		_, finish := r.tunnel(fmt.Sprint("site/", i), i, (i+1)%len(r.nodes))
		finish()
		if result := next.Operator.Try("expose", fmt.Sprint("site/", i), "1"); !strings.Contains(result.Stderr, "already has a listener") {
			t.Errorf("a second listener on another node: %+v", result)
		}
	}
	r.nodes[0].Operator.Run("send", "shop/orders", "left")
	for _, node := range r.nodes {
		if listing := node.Operator.Run("ls"); listing != r.nodes[0].Operator.Run("ls") || !strings.Contains(listing, "messages: 1") || strings.Count(listing, "listeners: 1") != 3 {
			t.Errorf("the registry differs:\n%s", listing)
		}
		if answer := testbed.Fetch(t, r.web, "GET", node.URL("/shop"), "", "Authorization", r.token); !strings.Contains(answer.Body, node.URL("/shop/orders")) {
			t.Errorf("the links lead elsewhere: %s", answer.Body)
		}
	}
}

func TestRevocationReachesEveryNode(t *testing.T) {
	t.Parallel()
	r := start(t)
	backend, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer backend.Close()
	r.nodes[1].Operator.Serve("expose", "a", backend.Addr().String())
	user := r.nodes[0].Operator.Key("k", "send", "/")
	connect := user.Via(r.nodes[2].Host).Serve("connect", "a")
	conn, err := net.Dial("tcp", connect.Address)
	r.must(err)
	defer conn.Close()
	target, err := backend.Accept()
	r.must(err)
	defer target.Close()

	r.nodes[0].Operator.Run("key", "revoke", "k")
	r.within(5*time.Second, "revocation", func() {
		if _, err := io.ReadAll(target); err == nil || connect.Wait() != 3 {
			t.Errorf("the target saw %v", err)
		}
		for _, node := range r.nodes {
			testbed.Eventually(t, "the key is refused", func() bool { return user.Via(node.Host).Try("whoami").Status == 3 })
		}
	})
}

func TestOnlyNodesSpeakAsNodes(t *testing.T) {
	t.Parallel()
	r := start(t)
	for _, protocol := range []string{cluster.ProtocolHTTP, cluster.ProtocolAMQP} {
		conn, err := tls.Dial("tcp", r.nodes[0].Address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{protocol}})
		r.must(err)
		if _, err := conn.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate required") {
			t.Errorf("%s: %v", protocol, err)
		}
		conn.Close()
	}
	if result := r.nodes[0].Operator.Key("k", "manage", "/").Try("node", "list"); result.Status != 3 {
		t.Errorf("%+v", result)
	}
	if status := testbed.Fetch(t, r.web, "POST", r.nodes[0].URL("/apply"), "e30=").Status; status != http.StatusUnauthorized {
		t.Errorf("a node's request on the ordinary port: %d", status)
	}
}

func TestNamespacesSpreadAndMayLiveInAFurtherDatabase(t *testing.T) {
	t.Parallel()
	r := start(t)
	operator, further := r.nodes[0].Operator, r.postgres.NewDatabase()
	tenants := []testbed.Client{operator.Namespace("far", "--store", further)}
	for i := range 5 {
		tenants = append(tenants, operator.Namespace(fmt.Sprint("tenant", i)))
	}
	for i, tenant := range tenants {
		tenant.Run("queue", "create", "q")
		tenant.Run("send", "q", fmt.Sprint(i))
	}
	even := func() bool {
		members := r.members()
		return len(members) == 3 && !slices.ContainsFunc(members, func(m cluster.Status) bool { return len(m.Namespaces) != 2 })
	}
	if !even() {
		t.Errorf("%+v", r.members())
	}
	r.nodes[1].Stop()
	r.nodes[1].Restart()
	testbed.Eventually(t, "the returning node has its share", even)
	for i, tenant := range tenants {
		if got := tenant.Via(r.nodes[i%3].Host).Run("peek", "q"); !strings.Contains(got, fmt.Sprint(i)) {
			t.Errorf("tenant %d has %q", i, got)
		}
	}

	holds := func(database string) (found bool) {
		s, err := engine.Open(t.Context(), engine.Config{URL: database})
		r.must(err)
		defer s.Close()
		prefix := store.MessagePrefix("far")
		r.must(s.Scan(t.Context(), prefix, store.PrefixEnd(prefix), func(_, value []byte) bool {
			found = len(value) > 8 // more than the epoch, which outlasts the namespace
			return !found
		}))
		return found
	}
	if holds(r.database) || !holds(further) || strings.Contains(operator.Run("namespace", "list", "--json"), r.postgres.Password) {
		t.Error("the messages are in the wrong database, or its password is shown")
	}
	operator.Run("namespace", "delete", "far", "--yes")
	testbed.Eventually(t, "its messages are erased", func() bool { return !holds(further) })
}
