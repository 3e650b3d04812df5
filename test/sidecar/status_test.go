package sidecar

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"example.com/halfway/internal/status"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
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
			plain, sidecar, target, local := operator.Alone(), operator.Alone(), backend(t, 'a'), testbed.FreeAddress(t)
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
				assert.Contains(t, user.Run("status"), c.route+" ("+c.carrier+")", "connected to "+node.Host, address, target, " ms")
			}
			assert.Contains(t, agent.Output(), `"route":"`+c.route+`"`)
		})
	}
}

func TestStatusSocketsArePrivateAndCleanedUp(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	folder := filepath.Join(node.Operator.Alone().Getenv(status.FolderVariable), "new")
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
	assert.Contains(t, user.Run("status"), "does not answer")
}

func TestAnAgentRunsWithoutItsSocket(t *testing.T) {
	t.Parallel()
	operator, open := testbed.StartNode(t).Operator, t.TempDir()
	assert.OK(t, os.Chmod(open, 0o777))
	listener := operator.With(status.FolderVariable+"="+newFile(t, "a file")).Serve("expose", "db", backend(t, 'a'))
	consumer := operator.With(status.FolderVariable+"="+open).Serve("connect", "db")
	reach(t, consumer.Address, 'a')
	listener.AwaitLog("will not show this process")
	consumer.AwaitLog("only this user can change")
}

func TestStatusShowsPlainCommandsFromTheirStart(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	user, proxy := node.Operator.Alone(), testbed.FreeAddress(t)
	node.Kill()
	user.Start("expose", "office/db", backend(t, 'a'))
	user.Start("connect", "office/db")
	user.Start("listen", "alerts")
	user.Start("proxy", proxy, "--path", "office")
	for _, kind := range []string{status.Expose, status.Connect} {
		awaitEntry(user, kind+" starting", func(e status.Entry) bool { return e.Kind == kind && e.State == status.Starting })
	}
	node.Restart()
	for _, kind := range []string{status.Expose, status.Connect, status.Listen, status.Proxy} {
		awaitEntry(user, kind+" ready", func(e status.Entry) bool { return e.Kind == kind && e.State == status.Ready })
	}
	conn, err := net.Dial("tcp", proxy)
	assert.OK(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "CONNECT db:1 HTTP/1.1\r\nHost: db:1\r\n\r\n")
	awaitEntry(user, "the proxy's link", func(e status.Entry) bool {
		return e.Kind == status.Proxy && e.Path == "office/db" && e.Route != "" && e.Streams == 1
	})
	for _, report := range reports(user) {
		if !report.Connected || report.Command == status.Proxy && len(report.Entries) != 2 {
			t.Errorf("%+v", report)
		}
	}
}
