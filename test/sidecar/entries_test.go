package sidecar

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"example.com/halfway/internal/status"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestAnEntryThatCannotStartIsRetriedAlone(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	user, target := node.Operator.Key("site", "listen,send", "site").Alone(), backend(t, 'a')
	rival := node.Operator.Alone().Serve("expose", "site/taken", target)
	good, busy, taken, admin := testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.FreeAddress(t)
	squatter, err := net.Listen("tcp", busy)
	assert.OK(t, err)
	defer squatter.Close()
	entries := expose("site/good", target) + connect("site/good", good) + connect("site/good", busy) +
		expose("site/taken", backend(t, 'b')) + connect("site/taken", taken)
	file := newFile(t, entries+expose("elsewhere", target))
	agent := user.Start("agent", "--config", file, "--admin", admin)

	failures := map[string]string{}
	for range 3 {
		failed := agent.Event("failed")
		failures[failed["path"]] = failed["error"]
	}
	assert.Contains(t, failures["site/good"], "address already in use")
	assert.Contains(t, failures["site/taken"], "already has a listener")
	assert.Contains(t, failures["elsewhere"], `"site"`)
	reach(t, good, 'a')
	assert.Contains(t, user.Run("status"), "failed", "already has a listener")
	assert.Contains(t, probe(t, admin, "/readyz").Body, "expose elsewhere: failed")
	assert.Contains(t, probe(t, admin, "/metrics").Body, "halfway_agent_ready 0",
		fmt.Sprintf(`halfway_agent_entry_up{address=%q,kind="connect",path="site/good"} 0`, busy),
		fmt.Sprintf(`halfway_agent_streams{address=%q,kind="connect",path="site/good"} 1`, good))

	assert.OK(t, squatter.Close())
	rival.Stop()
	reach(t, busy, 'a')
	reach(t, taken, 'b')
	save(t, file, entries)
	awaitReadiness(t, admin, http.StatusOK)

	page := projectFile(t, "docs/monitoring.md")
	for _, metric := range regexp.MustCompile(`# TYPE (halfway_\w+) (\w+)`).FindAllStringSubmatch(probe(t, admin, "/metrics").Body, -1) {
		assert.Contains(t, page, "| `"+metric[1]+"` | "+metric[2]+" |")
	}
}

func TestProbesFollowTheNodeAndTheDrain(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	user, local, admin, moved := node.Operator.Alone(), testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.FreeAddress(t)
	entries := "drain-timeout = '10m'\n" + expose("db", backend(t, 'a')) + connect("db", local) + connect("absent", "0")
	file := newFile(t, fmt.Sprintf("admin = %q\n", admin)+entries)
	node.Kill()
	agent := user.Start("agent", "--config", file)
	agent.AwaitLog("out of reach")
	if live, ready := probe(t, admin, "/livez"), probe(t, admin, "/readyz"); live.Status != 200 || ready.Status != 503 {
		t.Errorf("without a node, /livez is %d and /readyz %d", live.Status, ready.Status)
	}
	awaitEntry(user, "an entry that waits for the node", func(e status.Entry) bool { return e.State == status.Starting })
	assert.Contains(t, user.Run("status"), "not connected")
	node.Restart()
	awaitReadiness(t, admin, http.StatusOK)
	user.Run("health", "--admin", admin)

	save(t, file, fmt.Sprintf("admin = %q\n", node.Admin)+entries)
	assert.Contains(t, agent.Event("reload-failed")["error"], "address already in use")
	assert.Contains(t, probe(t, admin, "/metrics").Body, "halfway_agent_config_current 0", `halfway_agent_reloads_total{result="failed"} 1`)
	save(t, file, fmt.Sprintf("admin = %q\n", moved)+entries)
	expectReload(t, agent, 0, 0, 3)

	conn := reach(t, local, 'a')
	agent.Signal(syscall.SIGTERM)
	awaitReadiness(t, moved, http.StatusServiceUnavailable)
	expectOpen(t, "while draining", conn, 'a')
	assert.OK(t, conn.Close())
	if exit := agent.Wait(); exit != 0 {
		t.Errorf("exit status %d", exit)
	}
}

func TestHTTPKeysAndTheFilesThatTheyName(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }))
	defer site.Close()
	file := newFile(t, expose("site", site.URL, "public = true", "host-header = 'inner'", "basic-auth-file = 'users'", "allow-ip = ['127.0.0.1', '::1']"))
	users := save(t, filepath.Join(filepath.Dir(file), "users"), "ann:first\n")
	agent := node.Operator.Alone().Serve("agent", "--config", file)
	get := func(password string) testbed.Answer {
		return testbed.Fetch(t, node.HTTP(), http.MethodGet, strings.Replace(agent.Address, "://", "://ann:"+password+"@", 1), "")
	}
	if got := get("first"); got.Status != 200 || got.Body != "inner" {
		t.Fatalf("got %d %q", got.Status, got.Body)
	}
	save(t, users, "ann:second\n")
	expectReload(t, agent.Process, 1, 1, 0)
	agent.Event("ready")
	testbed.Eventually(t, "only the new password works", func() bool { return get("second").Status == 200 && get("first").Status == 401 })
}

func TestThreeHundredEntriesShareOneControlChannel(t *testing.T) {
	t.Parallel()
	const count = 300
	node := testbed.StartNode(t)
	front := testbed.StartForwarder(t, "127.0.0.1:0", node.Address)
	office, laptop := node.Operator.Via(front.Address).Alone(), node.Operator.Alone()
	targets := []string{backend(t, 'a'), backend(t, 'b'), backend(t, 'c')}
	var exposes, connects string
	for i := range count {
		exposes += expose(fmt.Sprint("site/", i), targets[i%3])
		connects += connect(fmt.Sprint("site/", i), "0")
	}
	file := newFile(t, exposes)
	listening := office.Serve("agent", "--config", file)
	for range count - 1 {
		listening.Event("ready")
	}
	if dialled := front.Accepted(); dialled != 1 {
		t.Fatalf("%d entries made %d connections to the node", count, dialled)
	}

	consuming := laptop.Start("agent", "--config", newFile(t, connects))
	local := map[string]string{}
	for range count {
		ready := consuming.Event("ready")
		local[ready["path"]] = ready["address"]
	}
	conns := make([]net.Conn, count)
	for i := range conns {
		conns[i] = reach(t, local[fmt.Sprint("site/", i)], "abc"[i%3])
	}
	save(t, file, strings.Replace(exposes, targets[0], targets[1], 1)+expose("site/more", targets[0]))
	expectReload(t, listening.Process, 2, 1, count-1)
	reach(t, local["site/0"], 'b')
	for i := 1; i < count; i++ {
		expectOpen(t, fmt.Sprint("site/", i), conns[i], "abc"[i%3])
	}
	if shown := len(reports(laptop)[0].Entries); shown != count {
		t.Errorf("status shows %d entries", shown)
	}
	t.Logf("resident: %d MiB listening, %d MiB consuming", listening.Memory("VmRSS")>>20, consuming.Memory("VmRSS")>>20)
}
