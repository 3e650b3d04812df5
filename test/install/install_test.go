// Package install tries Halfway as it is installed outside the checkout. It needs root.
package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// machine has its own loopback, so that default ports are free, and its own view
// of the system's folders, so that installing a package changes nothing outside it.
type machine struct {
	t      *testing.T
	holder *testbed.Process
	home   string
}

func newMachine(t *testing.T) machine {
	const script = `
		mount -t tmpfs tmpfs "$1"
		for folder in etc usr var; do
			mkdir "$1/$folder" "$1/$folder.work"
			mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$1/$folder,workdir=$1/$folder.work" "/$folder"
		done
		mount -t tmpfs tmpfs /run
		ip link set lo up
		echo ready >&2
		exec sleep 600`
	m := machine{t: t, home: t.TempDir()}
	m.holder = testbed.Start(t, exec.Command("unshare", "--mount", "--propagation", "private", "--net", "sh", "-ec", script, "sh", t.TempDir()))
	m.holder.AwaitLog("ready")
	return m
}

func (m machine) command(script string) *exec.Cmd {
	command := exec.Command("nsenter", "--mount", "--net", "--target", strconv.Itoa(m.holder.PID()), "sh", "-ec", "cd; "+script)
	command.Env = []string{"HOME=" + m.home, "PATH=" + m.home + "/go/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	return command
}

func (m machine) run(script string) string {
	m.t.Helper()
	return output(m.t, m.command(script))
}

// start runs a command until it has printed ready, and leaves it running.
func (m machine) start(script, ready string) *testbed.Process {
	m.t.Helper()
	p := testbed.Start(m.t, m.command("exec "+script))
	testbed.Eventually(m.t, script+" is ready", func() bool {
		if p.Exited() {
			m.t.Fatalf("%s ended", script)
		}
		return strings.Contains(p.Output(), ready)
	})
	return p
}

// tunnel runs the README's two agents against a node that is running.
func (m machine) tunnel() {
	m.t.Helper()
	tunnelload := testbed.Build(m.t, "test/tools/tunnelload")
	m.start(tunnelload+" serve 127.0.0.1:5432", "listening")
	m.start("halfway expose office/db 5432", "office/db")
	m.start("halfway connect office/db 15432", "15432")
	m.run(tunnelload + " hold 127.0.0.1:15432 0.1")
}

func output(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var log strings.Builder
	command.Stderr = &log
	text, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, text, &log)
	}
	return strings.TrimSpace(string(text))
}

func inFolder(t *testing.T, folder string, words ...string) string {
	t.Helper()
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Env = folder, append(os.Environ(), "CGO_ENABLED=0")
	return output(t, command)
}

func TestTheDebRunsTheFirstTunnel(t *testing.T) {
	t.Parallel()
	root, folder, binary := testbed.Root(t), t.TempDir(), testbed.Binary(t)
	inFolder(t, root, "cp", binary, filepath.Join(folder, "halfway"))
	inFolder(t, root, "packaging/extras", binary, folder)
	inFolder(t, root, "packaging/linux/package", "deb", folder, "1.2.3-rc1", runtime.GOARCH, folder)
	install := fmt.Sprintf("dpkg --no-triggers --install %s/halfway_1.2.3~rc1_%s.deb", folder, runtime.GOARCH)

	m := newMachine(t)
	m.run(install)
	m.run("bash -c 'source /usr/share/bash-completion/completions/halfway; complete -p halfway'")
	m.run("grep -q yamux /usr/share/doc/halfway/THIRD-PARTY-LICENSES")
	if version := m.run("halfway version"); !strings.Contains(version, runtime.Version()) {
		t.Errorf("version: %s", version)
	}

	// As systemd would start it, less the sandbox.
	setting := func(name string) string {
		return m.run("sed -n 's/^" + name + "=//p' /usr/lib/systemd/system/halfway.service")
	}
	asService := fmt.Sprintf("setpriv --reuid %s --regid %[1]s --clear-groups env %s ", setting("User"), setting("Environment"))
	m.start(asService+setting("ExecStart"), "ready")
	m.run(`halfway login "$(` + asService + `halfway key create first --rights listen,send --path / --json | sed 's/.*"invite":"\([^"]*\)".*/\1/')"`)
	m.tunnel()

	m.run("echo '# mine' >>/etc/halfway/halfway.env; " + install + "; grep -q '# mine' /etc/halfway/halfway.env")

	// systemctl only writes down what it is asked. The last service runs a copy that is not the package's.
	m.run(`mkdir -p /run/systemd/system; echo '# no entries' >agent.toml; cp /usr/bin/halfway copy; rm -f /usr/bin/systemctl
		printf '#!/bin/sh\necho "$*" >>/run/asked; [ "$1" != is-active ]\n' >/usr/bin/systemctl; chmod +x /usr/bin/systemctl
		halfway service install --config agent.toml
		halfway service install --config agent.toml --name lab
		./copy service install --config agent.toml --name copy`)
	m.run(install + "; test -e /etc/systemd/system/halfway-agent.service; rm /run/asked")
	m.run("dpkg --no-triggers --purge halfway; test ! -e /usr/bin/halfway; test -s /var/lib/halfway/ca.pem; test -s agent.toml")
	assert.Equal(t, "the units left", m.run("cd /etc/systemd/system; ls halfway*"), "halfway-agent-copy.service")
	assert.Contains(t, m.run("cat /run/asked"), "disable --now halfway-agent.service", "disable --now halfway-agent-lab.service")
}

func TestACloneInstallsAndRunsTheFirstTunnel(t *testing.T) {
	t.Parallel()
	m, clone := newMachine(t), t.TempDir()
	// The checkout may belong to the user who ran sudo.
	inFolder(t, clone, "git", "clone", "--quiet", "--depth", "1", "--upload-pack", "git -c safe.directory='*' upload-pack", "file://"+testbed.Root(t), ".")
	inFolder(t, clone, "env", "GOBIN="+m.home+"/go/bin", "go", "install", "./cmd/halfway")
	inFolder(t, "", "rm", "-r", clone)
	m.start("halfway serve", "ready")
	m.tunnel()
}
