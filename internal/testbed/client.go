package testbed

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"

	"example.com/halfway/internal/testbed/assert"
)

// Client runs halfway as one user on one machine.
type Client struct {
	T T
	// Env is the whole environment, so that nothing of the developer's leaks in.
	Env []string
	// Prefix goes before the binary, to run it in a network namespace, say.
	Prefix []string
	// Input is the standard input of each command.
	Input string
}

// NewClient returns a user with an empty home and no credentials.
func NewClient(t T) Client {
	return Client{T: t, Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}}.Alone()
}

// Alone returns c with a new folder for its agents' sockets. Its `status` sees only
// those agents, and the developer's sees none of them.
func (c Client) Alone() Client {
	folder, err := os.MkdirTemp("", "halfway-run-") // TempDir is too long for a socket
	assert.OK(c.T, err)
	c.T.Cleanup(func() { _ = os.RemoveAll(folder) })
	return c.With("HALFWAY_RUNTIME_DIR=" + folder)
}

// With returns c with more environment variables, written NAME=value.
func (c Client) With(env ...string) Client {
	c.Env = slices.Concat(c.Env, env)
	return c
}

// WithInput returns c with that standard input.
func (c Client) WithInput(input string) Client {
	c.Input = input
	return c
}

// Getenv returns one of the client's environment variables.
func (c Client) Getenv(name string) string {
	for _, entry := range slices.Backward(c.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Command prepares halfway with the arguments.
func (c Client) Command(args ...string) *exec.Cmd {
	c.T.Helper()
	words := slices.Concat(c.Prefix, []string{Binary(c.T)}, args)
	command := exec.Command(words[0], words[1:]...)
	if command.Env = c.Env; c.Input != "" {
		command.Stdin = strings.NewReader(c.Input)
	}
	return command
}

// Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Expect checks the exit status, and that the standard error has each of the parts.
func (r Result) Expect(t assert.T, status int, parts ...string) {
	t.Helper()
	if r.Status != status {
		t.Errorf("exit status %d, want %d: %s", r.Status, status, r.Stderr)
	}
	assert.Contains(t, r.Stderr, parts...)
}

// Try runs a command to its end.
func (c Client) Try(args ...string) Result {
	c.T.Helper()
	p := Start(c.T, c.Command(args...))
	return Result{p.Wait(), p.Output(), p.Log()}
}

// Run runs a command that must succeed, and returns its standard output.
func (c Client) Run(args ...string) string {
	c.T.Helper()
	result := c.Try(args...)
	if result.Status != 0 {
		c.T.Fatalf("halfway %s: status %d: %s", strings.Join(args, " "), result.Status, result.Stderr)
	}
	return result.Stdout
}

// JSON runs a command with --json and decodes its result.
func JSON[Out any](c Client, args ...string) (out Out) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Run(slices.Concat(args, []string{"--json"})...)), &out); err != nil {
		c.T.Fatalf("halfway %s: %v", strings.Join(args, " "), err)
	}
	return out
}

// Start starts a command that keeps running, with --json. It does not wait.
func (c Client) Start(args ...string) *Process {
	c.T.Helper()
	return Start(c.T, c.Command(slices.Concat(args, []string{"--json"})...))
}

// Service is a long-running command that has printed its ready event.
type Service struct {
	*Process
	Ready   Event
	Address string
}

// Serve is Start, and waits for the ready event.
func (c Client) Serve(args ...string) Service {
	c.T.Helper()
	p := c.Start(args...)
	ready := p.Event("ready")
	return Service{p, ready, ready["address"]}
}

// Issued is a new key.
type Issued struct{ ConnectionString, Invite string }

// Key makes a key and returns another user, who holds it.
func (c Client) Key(name, rights, path string, flags ...string) Client {
	c.T.Helper()
	issued := JSON[Issued](c, append([]string{"key", "create", name, "--rights", rights, "--path", path}, flags...)...)
	return c.holding(issued)
}

// Namespace makes a namespace and returns another user, who holds its first key.
func (c Client) Namespace(name string, flags ...string) Client {
	c.T.Helper()
	return c.holding(JSON[Issued](c, append([]string{"namespace", "create", name}, flags...)...))
}

func (c Client) holding(key Issued) Client {
	return c.With("HALFWAY_CONNECTION_STRING="+key.ConnectionString, "HOME="+c.T.TempDir())
}

// ConnectionString is the client's own.
func (c Client) ConnectionString() string { return c.Getenv("HALFWAY_CONNECTION_STRING") }

// Token signs a token for path with the client's key.
func (c Client) Token(path string) string {
	c.T.Helper()
	return strings.TrimSpace(c.Run("token", path))
}

// Via returns c dialling another address for its node, such as a Forwarder's.
func (c Client) Via(address string) Client {
	_, key, _ := strings.Cut(c.ConnectionString(), ";")
	return c.With("HALFWAY_CONNECTION_STRING=Endpoint=sb://" + address + "/;" + key)
}
