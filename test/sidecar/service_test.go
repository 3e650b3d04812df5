package sidecar

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/halfway/internal/status"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// newMachine returns root on a machine whose /tmp, /run and units are its own, and
// whose systemctl only writes down what it is asked. It needs root.
func newMachine(t *testing.T) testbed.Client {
	const script = `
		exec 3<"$1"
		for folder in /tmp /run /etc/systemd/system; do mount -t tmpfs tmpfs $folder; done
		mkdir -p /run/systemd/system /tmp/bin /tmp/home
		cat <&3 >/tmp/bin/halfway
		cat >/tmp/bin/systemctl <<-'END'
			#!/bin/sh
			for unit; do :; done
			case $1 in
			is-active) [ -e "/etc/systemd/system/$2" ] && echo active || { echo inactive; exit 3; } ;;
			--version | list-unit-files) ;;
			daemon-reload) ;;
			*) ls /etc/systemd/system /tmp/home/.config/systemd/user 2>&1 | grep -qx "$unit" && echo "$*" >>/tmp/asked ;;
			esac
		END
		chmod 755 /tmp/bin/*
		echo ready >&2
		exec sleep 600`
	holder := testbed.Start(t, exec.Command("unshare", "--mount", "--propagation", "private", "sh", "-ec", script, "sh", testbed.Binary(t)))
	holder.AwaitLog("ready")
	// The last word drops the path of the binary, which other users may not reach.
	return testbed.Client{
		T: t, Env: []string{"HOME=/tmp/home", "PATH=/tmp/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		Prefix: []string{"nsenter", "--mount", "--target", strconv.Itoa(holder.PID()), "sh", "-c", `exec $AS halfway "$@"`},
	}
}

func inside(t *testing.T, machine testbed.Client, script string, args ...string) string {
	t.Helper()
	words := slices.Concat(machine.Prefix[:4], []string{"sh", "-ec", script, "sh"}, args)
	command := exec.Command(words[0], words[1:]...)
	command.Env = machine.Env
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

const asNobody = "AS=setpriv --reuid 65534 --regid 65534 --clear-groups"

func inviteOf(node *testbed.Node, name string) string {
	return testbed.JSON[testbed.Issued](node.Operator, "key", "create", name, "--rights", "listen,send", "--path", "/").Invite
}

func TestServiceUnderSystemd(t *testing.T) {
	t.Parallel()
	root, invite, local := newMachine(t), inviteOf(testbed.StartNode(t), "site"), testbed.FreeAddress(t)
	const file, unit = `/tmp/my "100%" agent.toml`, "/etc/systemd/system/halfway-agent.service"
	write := func(text string) { inside(t, root, `printf %s "$2" >"$1"`, file, text) }
	write("[[expose]]\n")
	root.Try("service", "install", "--config", file).Expect(t, 2, "line 1")
	write(expose("db", backend(t, 'a')) + connect("db", local))
	root.With("HALFWAY_CONNECTION_STRING="+invite).Try("service", "install", "--config", file).Expect(t, 2, `credentials = "FILE"`)
	root.Try("service", "uninstall").Expect(t, 1, "is not installed")
	root.With(asNobody).Try("service", "uninstall").Expect(t, 1, "needs root")

	root.Run("login", invite)
	root.Run("service", "install", "--config", file)
	root.Try("service", "install", "--config", file).Expect(t, 1, "installed already")
	if complaints := inside(t, root, "systemd-analyze verify "+unit); complaints != "" {
		t.Errorf("systemd says: %s", complaints)
	}
	assert.Contains(t, inside(t, root, "SYSTEMD_LOG_LEVEL=debug systemd-analyze verify "+unit+" 2>&1 | grep 'Command Line: /tmp'"),
		`/tmp/bin/halfway agent --config "/tmp/my \"100%\" agent.toml" --profile default`)
	text := inside(t, root, "cat "+unit)
	if assert.Contains(t, text, "User=root", "WantedBy=multi-user.target"); strings.Contains(text, invite) {
		t.Error("the unit, which anyone can read, holds the secret")
	}

	// That command, with the unit's variable, is what root's status finds.
	_, variable, _ := strings.Cut(text, "\nEnvironment=")
	variable, _, _ = strings.Cut(variable, "\n")
	root.With(variable).Serve("agent", "--config", file, "--profile", "default")
	reach(t, local, 'a')
	awaitEntry(root, "the service", func(e status.Entry) bool { return e.Address == local })

	root.Run("service", "uninstall")
	root.Run("service", "install", "--user", "--name", "lab", "--config", file)
	assert.Contains(t, inside(t, root, "cd ~/.config/systemd/user; systemd-analyze verify ./*; cat halfway-agent-lab.service"), "WantedBy=default.target")
	root.Run("service", "uninstall", "--user", "--name", "lab")
	var asked strings.Builder
	for _, name := range []string{"halfway-agent.service", "--user halfway-agent-lab.service"} {
		for _, action := range []string{"enable", "start", "stop", "disable"} {
			asked.WriteString(action + " " + name + "\n")
		}
	}
	if got, want := inside(t, root, "cat /tmp/asked; find /etc/systemd/system ~/.config/systemd -type f"), asked.String(); got != want {
		t.Errorf("systemctl was asked, and these units are left:\n%swant:\n%s", got, want)
	}
}

func TestAServiceRunsAsTheOwnerOfItsFile(t *testing.T) {
	t.Parallel()
	root := newMachine(t)
	inside(t, root, `cd /tmp; echo "$1" >invite; echo 'credentials = "invite"' >agent.toml; chown nobody invite agent.toml`, inviteOf(testbed.StartNode(t), "site"))
	for want, flags := range map[string][]string{"User=nobody\n": nil, "User=root\n": {"--run-as", "root"}} {
		root.Run(append([]string{"service", "install", "--config", "/tmp/agent.toml"}, flags...)...)
		assert.Contains(t, inside(t, root, "cat /etc/systemd/system/halfway-agent.service"), want)
		root.Run("service", "uninstall")
	}
}

func TestRootSeesEveryAgentAndOthersOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	root := newMachine(t).With("HALFWAY_CONNECTION_STRING=" + inviteOf(testbed.StartNode(t), "site"))
	nobody := root.With(asNobody)
	root.Serve("connect", "roots")
	nobody.Serve("connect", "nobodys")
	seen := func(user testbed.Client) (shown string) {
		for _, report := range reports(user) {
			shown += report.User + " " + report.Entries[0].Path + ";"
		}
		return shown
	}
	if got := seen(root); got != "root roots;nobody nobodys;" {
		t.Errorf("root sees %q", got)
	}
	if got := seen(nobody); got != "nobody nobodys;" {
		t.Errorf("nobody sees %q", got)
	}
}
