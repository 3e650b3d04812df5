package relay_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestRefusalsExitThreeAndSayWhich(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for _, c := range []struct {
		user testbed.Client
		says string
	}{
		{node.Operator.With("HALFWAY_CONNECTION_STRING=" + node.Operator.ConnectionString() + "x"), "wrong key"},
		{node.Operator.Key("old", "listen,send", "/", "--expires", "1ms"), "expired"},
		{node.Operator.Key("sibling", "listen,send", "a/b"), "covers only the path /a/b"},
		{node.Operator.Key("idle", "publish", "/"), "lacks the"},
	} {
		for _, command := range [][]string{{"expose", "a/bc", "1"}, {"connect", "a/bc"}, {"connect", "a/bc", "-"}} {
			c.user.Try(command...).Expect(t, 3, c.says)
		}
	}
}

func TestWrongUsageExitsTwo(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for says, command := range map[string]string{
		"accepts 2":       "expose a",
		"dot segment":     "expose a/../b 1",
		"not an address":  "expose a localhost:port",
		"root":            "expose / 1",
		"--transport":     "connect a --transport quic",
		"fingerprint":     "connect a --pin abc",
		"unknown flag":    "ls --colour",
		"unknown command": "key destroy",
		"required":        "key create k --rights send",
		"not a right":     "key create k --rights fly --path /",
		"7d":              "token a --ttl soon",
		"--yes":           "namespace delete a",
		"invite":          "login hw1_abc",
		"--host":          "serve --listen 127.0.0.1:0 --admin 127.0.0.1:0 --host https://relay.example",
	} {
		node.Operator.Try(strings.Fields(command)...).Expect(t, 2, says)
	}
	testbed.NewClient(t).Try("ls").Expect(t, 2, "halfway login")
}

func TestEndOfAKeyEndsItsConnections(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for _, side := range []string{"listener", "consumer"} {
		users := map[string]testbed.Client{"listener": node.Operator, "consumer": node.Operator, side: node.Operator.Key(side, "listen,send", "/")}
		tn := startTunnel(users["listener"], users["consumer"], side, echoBackend(t))
		conn := open(t, tn.connect.Address)
		node.Operator.Run("key", "rotate", side)
		assert.OK(t, tryEcho(conn))
		if side == "listener" {
			node.Operator.Run("key", "revoke", side)
		} else {
			node.Operator.Run("key", "rotate", side, "--finish")
		}
		within(t, 5*time.Second, "the end", func() { expectReset(t, conn) })
		agent := map[string]testbed.Service{"listener": tn.expose, "consumer": tn.connect}[side]
		testbed.Result{Status: agent.Wait(), Stderr: agent.Log()}.Expect(t, 3, "revoked")
	}

	node.Operator.Serve("expose", "brief", echoBackend(t))
	connect := node.Operator.Key("brief", "send", "/", "--expires", "6s").Serve("connect", "brief")
	expectReset(t, open(t, connect.Address))
	testbed.Result{Status: connect.Wait(), Stderr: connect.Log()}.Expect(t, 3, "expired")
}

func TestNamespacesAreApart(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	acme, zenith := node.Operator.Namespace("acme"), node.Operator.Namespace("zenith")
	tn := startTunnel(acme, acme, "office/db", namedBackend(t, 'a'))
	for _, other := range []testbed.Client{zenith, node.Operator} {
		if listing := other.Run("ls"); listing != "" {
			t.Errorf("another namespace sees %q", listing)
		}
		other.Try("connect", "office/db", "-").Expect(t, 1, "no listener")
	}
	zenith.Try("ls", "--namespace", "acme").Expect(t, 3)
	zenith.Try("namespace", "list").Expect(t, 3, "operator")
	if answer := testbed.Fetch(t, node.HTTP(), "GET", node.URL("/office"), "", "Host", "acme.localhost", "Authorization", zenith.Token("/")); answer.Status != http.StatusUnauthorized {
		t.Errorf("another tenant's token: %d", answer.Status)
	}
	if greeting(t, dial(t, startTunnel(zenith, zenith, "office/db", namedBackend(t, 'z')).connect.Address)) != 'z' {
		t.Error("the same name in two namespaces is one endpoint")
	}
	if !strings.Contains(node.Operator.Run("ls", "--namespace", "acme"), "office/db") {
		t.Error("the operator cannot look into a namespace")
	}

	conn := dial(t, tn.connect.Address)
	greeting(t, conn)
	node.Operator.Run("namespace", "delete", "acme", "--yes")
	expectReset(t, conn)
	if listing := node.Operator.Namespace("acme").Run("ls"); listing != "" || tn.expose.Wait() != 3 {
		t.Errorf("a new namespace of the same name has %q", listing)
	}
}

func TestPin(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	first := node.Operator.Serve("expose", "a", echoBackend(t))
	pin := first.Ready["fingerprint"]
	connect := node.Operator.Serve("connect", "a", "--pin", strings.ToUpper(pin))
	open(t, connect.Address).Close()
	first.Stop()

	impostor := node.Operator.Key("impostor", "listen", "/").Serve("expose", "a", echoBackend(t))
	expectRefused(t, connect.Address)
	node.Operator.Try("connect", "a", "--pin", pin).Expect(t, 3, "not the pinned one")
	impostor.Stop()

	node.Operator.Serve("expose", "a", echoBackend(t))
	open(t, connect.Address)
}

func TestLoginAndProfiles(t *testing.T) {
	t.Parallel()
	node, other := testbed.StartNode(t), testbed.StartNode(t)
	invite := func(n *testbed.Node, name string) string {
		return testbed.JSON[testbed.Issued](n.Operator, "key", "create", name, "--rights", "send", "--path", "/").Invite
	}
	laptop, first := testbed.NewClient(t), invite(node, "first")
	laptop.WithInput("\xef\xbb\xbf"+first+"\r\n").Run("login", "-")
	laptop.Run("login", invite(other, "second"), "--profile", "work")
	for want, args := range map[string][]string{"first": {"whoami"}, "second": {"whoami", "--profile", "work"}} {
		if got := testbed.JSON[struct{ Key string }](laptop, args...).Key; got != want {
			t.Errorf("%v: key %q", args, got)
		}
	}
	if info, err := os.Stat(filepath.Join(laptop.Getenv("HOME"), ".config/halfway/profiles/default")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the profile is open to others: %v", err)
	}
	if listing := node.Operator.Run("key", "list"); strings.Count(listing, "never\n") != 1 {
		t.Errorf("only the unused key should never have been seen:\n%s", listing)
	}
	node.Operator.Run("key", "revoke", "first")
	testbed.NewClient(t).Try("login", first).Expect(t, 3, "revoked")
	node.Operator.With("HALFWAY_CA="+other.CAFile).Try("expose", "a", "1").Expect(t, 1, "not trusted")
}
