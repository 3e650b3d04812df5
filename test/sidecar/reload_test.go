package sidecar

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/halfway/internal/status"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestReloadTouchesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	user := testbed.StartNode(t).Operator.Alone()
	a, b := backend(t, 'a'), backend(t, 'b')
	same, changed, gone, added := testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.FreeAddress(t)
	const top = "drain-timeout = \"10m\"\n"
	file := newFile(t, top+expose("same", a)+expose("changed", a)+expose("gone", a)+connect("same", same)+connect("changed", changed)+connect("gone", gone))
	agent := user.Serve("agent", "--config", file)
	toSame, toChanged, toGone := reach(t, same, 'a'), reach(t, changed, 'a'), reach(t, gone, 'a')

	// Order, comments and a default that is spelt out change nothing.
	next := top + "# moved\n" + connect("changed", changed) + connect("same", same, `transport = "auto"`) +
		expose("same", a) + expose("changed", b) + connect("same", added)
	save(t, file, next)
	expectReload(t, agent.Process, 2, 3, 3)
	reach(t, changed, 'b')
	reach(t, added, 'a')
	if conn, err := net.Dial("tcp", gone); err == nil {
		_ = conn.Close()
		t.Error("the port of a removed entry still accepts")
	}
	expectOpen(t, "the untouched entry", toSame, 'a')
	expectOpen(t, "the changed entry, draining", toChanged, 'a')
	expectOpen(t, "the removed entry, draining", toGone, 'a')
	awaitEntry(user, "a drain", func(e status.Entry) bool { return e.Path == "gone" && e.State == status.Draining && e.Streams == 1 })
	_, _ = toGone.Close(), toChanged.Close()
	testbed.Eventually(t, "the drained entries are gone", func() bool { return len(reports(user)[0].Entries) == 5 })

	save(t, file, next+"lokal = 1\n")
	assert.Contains(t, agent.Event("reload-failed")["error"], "line 23", `did you mean "local"`)
	assert.Contains(t, user.Run("status"), "Not reloaded", "line 23")
	save(t, file, "")
	assert.Contains(t, agent.Event("reload-failed")["error"], "is empty")
	assert.OK(t, os.Remove(file))
	assert.Contains(t, agent.Event("reload-failed")["error"], "cannot read")
	reach(t, added, 'a')

	// A new drain timeout restarts nothing, and then cuts what outlasts it.
	next = strings.Replace(next, "10m", "100ms", 1)
	assert.OK(t, os.WriteFile(file, []byte(next), 0o600))
	expectReload(t, agent.Process, 0, 0, 5)
	agent.Signal(syscall.SIGHUP)
	expectReload(t, agent.Process, 0, 0, 5)
	expectOpen(t, "after five reloads", toSame, 'a')
	save(t, file, "# nothing for now\n")
	expectReload(t, agent.Process, 0, 5, 0)
	testbed.Eventually(t, "the drain is cut short", func() bool { return answer(toSame) == 0 })
	if exit := agent.Stop(); exit != 0 {
		t.Errorf("exit status %d", exit)
	}
}

func TestReloadFollowsASwappedLink(t *testing.T) {
	t.Parallel()
	user, folder, local := testbed.StartNode(t).Operator.Alone(), t.TempDir(), testbed.FreeAddress(t)
	// This is how Kubernetes updates a mounted ConfigMap.
	publish := func(version, target string) {
		save(t, filepath.Join(folder, version, "agent.toml"), expose("db", target)+connect("db", local))
		assert.OK(t, os.Symlink(version, filepath.Join(folder, "..next")))
		assert.OK(t, os.Rename(filepath.Join(folder, "..next"), filepath.Join(folder, "..data")))
	}
	publish("..1", backend(t, 'a'))
	assert.OK(t, os.Symlink("..data/agent.toml", filepath.Join(folder, "agent.toml")))
	user.Serve("agent", "--config", filepath.Join(folder, "agent.toml"))
	_ = reach(t, local, 'a').Close()
	publish("..2", backend(t, 'b'))
	reach(t, local, 'b')
}

func TestNewCredentialsCutNoConnection(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	user := testbed.NewClient(t).Alone()
	file := newFile(t, "credentials = 'invite'\ndrain-timeout = '1ms'\n[[connect]]\npath = 'db'\n"+expose("db", backend(t, 'a')))
	key := save(t, filepath.Join(filepath.Dir(file), "invite"), inviteOf(node, "old"))
	agent := user.Serve("agent", "--config", file)
	local := awaitEntry(user, "the free port", func(e status.Entry) bool { return e.Kind == status.Connect }).Address
	before := reach(t, local, 'a')

	revoked := inviteOf(node, "wrong")
	node.Operator.Run("key", "revoke", "wrong")
	save(t, key, revoked)
	assert.Contains(t, agent.Event("reload-failed")["error"], "do not work")
	expectOpen(t, "after a refused key", before, 'a')

	fresh := inviteOf(node, "new")
	save(t, key, fresh)
	expectReload(t, agent.Process, 2, 0, 0)
	agent.Event("ready")
	after := reach(t, local, 'a')
	agent.Signal(syscall.SIGHUP)
	expectReload(t, agent.Process, 0, 0, 2)
	expectOpen(t, "opened with the old key", before, 'a')

	node.Operator.Run("key", "revoke", "old")
	testbed.Eventually(t, "the old key's connection ends", func() bool { return answer(before) == 0 })
	expectOpen(t, "opened with the new key", after, 'a')
	if shown := agent.Log() + agent.Output() + user.Run("status", "--json"); strings.Contains(shown, fresh) || strings.Contains(shown, revoked) {
		t.Error("a secret was shown")
	}
	node.Operator.Run("key", "revoke", "new")
	if exit := agent.Wait(); exit != 3 {
		t.Errorf("exit status %d once the key is revoked, want 3", exit)
	}
}
