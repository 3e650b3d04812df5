// Package sidecar tries the agent, status and service commands with the built binary.
package sidecar

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/status"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/textfile"
)

// save replaces a file as editors do, by renaming.
func save(t *testing.T, path, text string) string {
	t.Helper()
	assert.OK(t, textfile.Write(path, text, 0o600))
	return path
}

func projectFile(t *testing.T, path string) string {
	text, err := textfile.Read(filepath.Join(testbed.Root(t), path))
	assert.OK(t, err)
	return text
}

func newFile(t *testing.T, text string) string {
	return save(t, filepath.Join(t.TempDir(), "agent.toml"), text)
}

func expose(path, target string, keys ...string) string {
	return fmt.Sprintf("[[expose]]\npath = %q\ntarget = %q\n%s\n", path, target, strings.Join(keys, "\n"))
}

func connect(path, local string, keys ...string) string {
	return fmt.Sprintf("[[connect]]\npath = %q\nlocal = %q\n%s\n", path, local, strings.Join(keys, "\n"))
}

// backend answers each byte with its name.
func backend(t *testing.T, name byte) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.OK(t, err)
	testbed.ServeOn(t, listener, func(conn net.Conn) {
		for _, err := conn.Read([]byte{0}); err == nil; _, err = conn.Read([]byte{0}) {
			_, _ = conn.Write([]byte{name})
		}
	})
	return listener.Addr().String()
}

// answer is the name of the backend behind conn, or 0.
func answer(conn net.Conn) byte {
	name := []byte{0}
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	if _, err := conn.Write(name); err == nil {
		_, _ = io.ReadFull(conn, name)
	}
	return name[0]
}

// reach waits until address leads to the backend, and returns that connection.
func reach(t *testing.T, address string, name byte) (conn net.Conn) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprintf("%s leads to %c", address, name), func() bool {
		var err error
		if conn, err = net.Dial("tcp", address); err != nil {
			return false
		}
		t.Cleanup(func() { _ = conn.Close() })
		return answer(conn) == name || conn.Close() != nil
	})
	return conn
}

func expectOpen(t *testing.T, what string, conn net.Conn, name byte) {
	t.Helper()
	if got := answer(conn); got != name {
		t.Fatalf("%s: the answer is %q, want %q", what, got, name)
	}
}

func expectReload(t *testing.T, agent *testbed.Process, started, stopped, unchanged int) {
	t.Helper()
	e := agent.Event("reloaded")
	if got, want := e["started"]+" "+e["stopped"]+" "+e["unchanged"], fmt.Sprint(started, stopped, unchanged); got != want {
		t.Fatalf("started, stopped and unchanged are %s, want %s", got, want)
	}
}

func reports(c testbed.Client) []status.Report { return testbed.JSON[[]status.Report](c, "status") }

// awaitEntry waits until status shows an entry that passes the test.
func awaitEntry(c testbed.Client, what string, test func(status.Entry) bool) (found status.Entry) {
	c.T.Helper()
	testbed.Eventually(c.T, "status shows "+what, func() bool {
		for _, report := range reports(c) {
			if i := slices.IndexFunc(report.Entries, test); i >= 0 {
				found = report.Entries[i]
				return true
			}
		}
		return false
	})
	return found
}

func probe(t *testing.T, admin, path string) testbed.Answer {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return testbed.Fetch(t, client, http.MethodGet, "http://"+admin+path, "")
}

func awaitReadiness(t *testing.T, admin string, want int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint("/readyz answers ", want), func() bool { return probe(t, admin, "/readyz").Status == want })
}
