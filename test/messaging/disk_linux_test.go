package messaging_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/halfway/internal/testbed"
)

const smallDiskVariable = "HALFWAY_TEST_SMALL_DISK"

// onSmallDisk runs the test again in a mount namespace of its own, where it gets
// a folder on a file system of that size. In the first run it returns "".
func onSmallDisk(t *testing.T, megabytes int) string {
	t.Helper()
	if folder := os.Getenv(smallDiskVariable); folder != "" {
		return folder
	}
	t.Parallel()
	folder := t.TempDir()
	again := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-ec",
		fmt.Sprintf(`mount -t tmpfs -o size=%dm tmpfs "$%s"; exec "$0" -test.run '^%s$'`, megabytes, smallDiskVariable, t.Name()), os.Args[0])
	again.Env = append(os.Environ(), smallDiskVariable+"="+folder, "HALFWAY_TEST_BINARY="+testbed.Binary(t))
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	return ""
}

func TestANearlyFullDiskRefusesOnlySends(t *testing.T) {
	folder := onSmallDisk(t, 512)
	if folder == "" {
		return
	}
	u := start(t, "--data", filepath.Join(folder, "data"))
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "relayed") }))
	defer target.Close()
	u.Run("queue", "create", "q")
	u.Run("buffer", "create", "b")
	body := make([]byte, 200<<10)
	send := func() testbed.Answer {
		rand.Read(body) // so that it does not compress
		return u.fetch("POST", "/q/messages", string(body))
	}

	for round := range 2 {
		sent, refusal := 0, send()
		for ; refusal.Status == http.StatusCreated; refusal = send() {
			sent++
		}
		if refusal.Status != http.StatusForbidden || !strings.Contains(refusal.Body, "disk is nearly full") || sent < 300 {
			t.Fatalf("round %d, after %d messages: %d %s", round, sent, refusal.Status, refusal.Body)
		}
		u.send("b", "in memory")
		path := fmt.Sprint("web", round)
		u.Serve("expose", path, target.Listener.Addr().String(), "--no-direct")
		local := u.Serve("connect", path, "--no-direct").Address
		same(t, "the relay's answer", testbed.Fetch(t, u.http, "GET", "http://"+local, "").Body, "relayed")
		for range sent {
			u.expect(200, "DELETE", u.lock("q").Header.Get("Location"), "")
		}
		u.expect(204, "DELETE", "/q/messages/head?timeout=0", "")
		// An empty store keeps its reserve and some logs.
		testbed.Eventually(t, "the space has come back", func() bool { return usedMegabytes(t, folder) < 200 && send().Status == http.StatusCreated })
		u.drain("q")
	}
}

func usedMegabytes(t *testing.T, folder string) uint64 {
	t.Helper()
	var disk syscall.Statfs_t
	if err := syscall.Statfs(folder, &disk); err != nil {
		t.Fatal(err)
	}
	return (disk.Blocks - disk.Bfree) * uint64(disk.Bsize) >> 20
}
