package relay_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
)

// startSSH starts an sshd, and returns its port and a folder with an `ssh` that
// may log in to it.
func startSSH(t *testing.T) (port, bin string) {
	bin, port = t.TempDir(), strconv.Itoa(testbed.FreePorts(t, 1))
	key := filepath.Join(bin, "key")
	must(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	me, err := user.Current()
	must(t, err)
	if me.Uid == "0" {
		must(t, os.MkdirAll("/run/sshd", 0o755))
	}
	testbed.Start(t, exec.Command("/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", "-h", key, "-o", "ListenAddress=127.0.0.1:"+port,
		"-o", "AuthorizedKeysFile="+key+".pub", "-o", "StrictModes=no", "-o", "PidFile=none")).AwaitLog("Server listening")
	// ssh reads its settings from the account's home, whatever HOME says.
	wrapper := fmt.Sprintf("#!/bin/sh\nexec /usr/bin/ssh -F none -i %s -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=%[1]s.hosts \"$@\"\n", key)
	must(t, os.WriteFile(filepath.Join(bin, "ssh"), []byte(wrapper), 0o700))
	return port, bin
}

// Only the ports differ from what the README says.
func TestReadmeWithRealSSHAndPsqlAndCurl(t *testing.T) {
	t.Parallel()
	sshPort, bin := startSSH(t)
	must(t, os.Symlink(testbed.Binary(t), filepath.Join(bin, "halfway")))
	database, err := url.Parse(pgtest.Start(t).NewDatabase())
	must(t, err)
	wiki := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the wiki\n") }))
	defer wiki.Close()
	free := testbed.FreePorts(t, 2)
	ports := strings.NewReplacer("15432", strconv.Itoa(free), "18080", strconv.Itoa(free+1),
		"5432", database.Port(), " 22", " "+sshPort, "8080", wiki.URL[strings.LastIndex(wiki.URL, ":")+1:])

	password, _ := database.User.Password()
	reader := testbed.NewClient(t).With("PATH="+bin+":"+os.Getenv("PATH"), "PGUSER="+database.User.Username(), "PGPASSWORD="+password, "PGDATABASE="+database.Path[1:])
	reader.With("HALFWAY_LISTEN="+testbed.FreeAddress(t), "HALFWAY_ADMIN=127.0.0.1:0").Serve("serve")

	var output strings.Builder
	for _, heading := range []string{"A first tunnel", "A first queue"} {
		for _, line := range testbed.DocCommands(t, "README.md", heading) {
			output.WriteString(reader.Shell(ports.Replace(line)))
		}
	}
	printed := output.String()
	for _, want := range []string{" 42\n", "Linux\n", "the wiki\n", "office/ssh ", "two espressos"} {
		if !strings.Contains(printed, want) {
			t.Errorf("the commands did not print %q:\n%s", want, printed)
		}
	}
}
