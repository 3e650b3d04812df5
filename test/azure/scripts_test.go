package azure_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"example.com/halfway/internal/testbed"
)

// python is Debian's, which sees the modules that apt installs.
const python = "/usr/bin/python3"

// script starts a client from testdata, and tells it of the node in its environment.
func (r rig) script(interpreter, file string) *testbed.Process {
	key := r.key(r.cli)
	command := exec.Command(interpreter, filepath.Join("testdata", file))
	command.Env = r.cli.With(
		"NODE_PATH="+filepath.Join(testbed.Root(r), "test/js/node_modules"), "NODE_EXTRA_CA_CERTS="+r.node.CAFile,
		"REQUESTS_CA_BUNDLE="+r.node.CAFile, "ADDRESS="+r.node.Address, "KEY_NAME="+key.KeyName, "KEY_SECRET="+key.Secret,
	).Env
	return testbed.Start(r, command)
}

func (r rig) passes(interpreter, file string) {
	r.Helper()
	if p := r.script(interpreter, file); p.Wait() != 0 {
		r.Fatalf("%s failed:\n%s", file, p.Output())
	}
}

func TestJavaScriptSDK(t *testing.T) { start(t).passes("node", "sdk.js") }

func TestPythonSDK(t *testing.T) { start(t).passes(python, "sdk.py") }

func TestRhea(t *testing.T) {
	r := start(t)
	r.cli.Run("queue", "create", "q")
	r.passes("node", "generic.js")
}

func TestTransactionsWithProton(t *testing.T) {
	r := start(t)
	for _, name := range []string{"in", "out"} {
		r.cli.Run("queue", "create", name)
	}
	r.cli.Run("queue", "create", "sessions", "--sessions")
	r.passes(python, "transactions.py")
}
