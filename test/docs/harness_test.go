// Package docs_test holds the manual to the product: it runs the commands of the
// README, the recipes and most topics, makes users' mistakes, and checks the commands
// and links of every page.
package docs_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// newReader returns a user with halfway on the path, after any other folders.
func newReader(t *testing.T, folders ...string) testbed.Client {
	bin := t.TempDir()
	assert.OK(t, os.Symlink(testbed.Binary(t), filepath.Join(bin, "halfway")))
	return testbed.NewClient(t).With("PATH=" + strings.Join(append(folders, bin, os.Getenv("PATH")), ":"))
}

// startWebServer returns the port of a server that answers with its name and the request.
func startWebServer(t *testing.T, name string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s: %s %s %s\n", name, r.Method, r.URL, body)
	}))
	t.Cleanup(server.Close)
	return server.URL[strings.LastIndex(server.URL, ":")+1:]
}

// startSSH starts an sshd, and returns its port and a folder with an `ssh` that
// may log in to it.
func startSSH(t *testing.T) (port, bin string) {
	bin, port = t.TempDir(), strconv.Itoa(testbed.FreePorts(t, 1))
	key := filepath.Join(bin, "key")
	assert.OK(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	me, err := user.Current()
	assert.OK(t, err)
	if me.Uid == "0" {
		assert.OK(t, os.MkdirAll("/run/sshd", 0o755))
	}
	testbed.Start(t, exec.Command("/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", "-h", key, "-o", "ListenAddress=127.0.0.1:"+port,
		"-o", "AuthorizedKeysFile="+key+".pub", "-o", "StrictModes=no", "-o", "PidFile=none")).AwaitLog("Server listening")
	// ssh reads its settings from the account's home, whatever HOME says.
	wrapper := fmt.Sprintf("#!/bin/sh\nexec /usr/bin/ssh -F none -i %s -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=%[1]s.hosts \"$@\"\n", key)
	assert.OK(t, os.WriteFile(filepath.Join(bin, "ssh"), []byte(wrapper), 0o700))
	return port, bin
}
