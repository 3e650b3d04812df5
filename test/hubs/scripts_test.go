package hubs_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
)

func (r rig) script(file string) *testbed.Process {
	interpreter := map[string]string{".js": "node", ".py": "/usr/bin/python3"}[filepath.Ext(file)] // Debian's Python sees the modules that apt installs
	command := exec.Command(interpreter, filepath.Join("testdata", file))
	command.Env = r.cli.With("HUB="+hub, "NODE_EXTRA_CA_CERTS="+r.node.CAFile, "NODE_PATH="+filepath.Join(testbed.Root(r), "test/js/node_modules")).Env
	return testbed.Start(r, command)
}

func TestJavaScriptClients(t *testing.T) {
	r := start(t, "--partitions", "7")
	if script := r.script("clients.js"); script.Wait() != 0 {
		t.Fatal(script.Output())
	}
}

func TestPythonClients(t *testing.T) {
	if script := start(t, "--partitions", "2").script("clients.py"); script.Wait() != 0 {
		t.Fatal(script.Output())
	}
}

func TestTwoJavaScriptProcessorsShareAndTakeOver(t *testing.T) {
	r := start(t)
	producer, listener := r.producer(), r.as(r.cli.Key("listener", "listen", hub))
	count := func(p *testbed.Process, word string) int { return strings.Count(p.Output(), word) }
	// round sends an event to each partition, and waits for their checkpoints.
	round := func(name string, processors ...*testbed.Process) {
		for partition := range 4 {
			r.check(r.send(producer, to(fmt.Sprint(partition)), name))
		}
		for _, p := range processors {
			testbed.Eventually(t, "each has its share of "+name, func() bool { return count(p, "done "+name) >= 4/len(processors) })
		}
	}
	ann := listener.script("processor.js")
	round("alone", ann)
	bob := listener.script("processor.js")
	testbed.Eventually(t, "each has two partitions", func() bool {
		holds := func(p *testbed.Process) int { return count(p, "opened") - count(p, "closed") }
		return holds(ann) == 2 && holds(bob) == 2 && r.state().Counts.Receivers == 4
	})
	round("shared", ann, bob)
	ann.Kill()
	round("orphaned", bob)
	same(r, "events that each dealt with", []int{count(ann, "done"), count(bob, "done")}, []int{6, 6})
	same(r, "what the command line has left in that group", r.tail("--group", defaultGroup), "")
}
