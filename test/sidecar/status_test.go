package sidecar

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"example.com/halfway/internal/status"
	"example.com/halfway/internal/testbed"
)

func TestStatusNamesTheRoute(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for name, c := range map[string]struct {
		route, carrier string
		flags          []string
	}{
		"direct":    {"direct", "tcp", nil},
		"spliced":   {"relayed", "spliced", []string{"--no-direct"}},
		"websocket": {"relayed", "websocket", []string{"--no-direct", "--transport", "websocket"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			operator := node.Operator
			operator.T = t
			plain, sidecar, target, local := alone(t, operator), alone(t, operator), backend(t, 'a'), testbed.FreeAddress(t)
			plain.Serve(append([]string{"expose", name + "/plain", target}, c.flags...)...)
			forwarded := plain.Serve(append([]string{"connect", name + "/plain"}, c.flags...)...)
			file := newFile(t, expose(name+"/sidecar", target)+connect(name+"/sidecar", local))
			agent := sidecar.Serve(append([]string{"agent", "--config", file}, c.flags...)...)

			for address, user := range map[string]testbed.Client{forwarded.Address: plain, local: sidecar} {
				conn := reach(t, address, 'a')
				for _, kind := range []string{status.Expose, status.Connect} {
					awaitEntry(user, kind+" "+name, func(e status.Entry) bool {
						return answer(conn) == 'a' && e.Kind == kind && e.State == status.Ready && e.Route == c.route && e.Carrier == c.carrier &&
							e.RoundTrip > 0 && e.Streams == 1 && e.Sent > 0 && e.Received > 0
					})
				}
				expectText(t, user.Run("status"), c.route+" ("+c.carrier+")", "connected to "+node.Host, address, target, " ms")
			}
			expectText(t, agent.Output(), `"route":"`+c.route+`"`)
		})
	}
}

func TestStatusSocketsArePrivateAndCleanedUp(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	folder := filepath.Join(alone(t, node.Operator).Getenv(status.FolderVariable), "new")
	user := node.Operator.With(status.FolderVariable + "=" + folder)
	sockets := func() []string {
		found, _ := filepath.Glob(folder + "/*")
		return found
	}
	if out := user.Run("status", "--json"); out != "[]\n" {
		t.Errorf("with no agent: %s", out)
	}
	killed, stopped, frozen := user.Serve("connect", "a"), user.Serve("connect", "b"), user.Serve("connect", "c")
	for _, path := range append(sockets(), folder) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", path, err)
		}
	}
	stopped.Stop()
	if killed.Kill(); len(sockets()) != 2 {
		t.Errorf("the sockets are %q, want the killed and the running one's", sockets())
	}
	node.Kill()
	testbed.Eventually(t, "status shows one process, without its node", func() bool {
		shown := reports(user)
		return len(shown) == 1 && shown[0].PID == frozen.PID() && !shown[0].Connected && shown[0].Error != ""
	})
	if len(sockets()) != 1 {
		t.Errorf("the sockets are %q", sockets())
	}
	frozen.Signal(syscall.SIGSTOP)
	expectText(t, user.Run("status"), "does not answer")
}

func TestAnAgentRunsWithoutItsSocket(t *testing.T) {
	t.Parallel()
	operator, open := testbed.StartNode(t).Operator, t.TempDir()
	must(t, os.Chmod(open, 0o777))
	listener := operator.With(status.FolderVariable+"="+newFile(t, "a file")).Serve("expose", "db", backend(t, 'a'))
	consumer := operator.With(status.FolderVariable+"="+open).Serve("connect", "db")
	reach(t, consumer.Address, 'a')
	listener.AwaitLog("will not show this process")
	consumer.AwaitLog("only this user can change")
}
