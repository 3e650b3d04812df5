// Package testbed runs the built binary for tests and benchmarks: nodes, agents
// and commands, all on loopback, all stopped when the test ends.
package testbed

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"example.com/halfway/internal/testbed/assert"
)

// Patience is how long anything may take that should be quick. It is generous,
// because tests share their machine.
const Patience = 60 * time.Second

// T is the part of testing.TB that the testbed uses.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// these only remember what is the same for the whole process
var (
	root = sync.OnceValues(func() (string, error) {
		out, err := exec.Command("go", "env", "GOMOD").Output()
		return filepath.Dir(string(bytes.TrimSpace(out))), err
	})
	built sync.Map // package -> func() (string, error)
)

// Root returns the folder of the module.
func Root(t T) string {
	t.Helper()
	dir, err := root()
	if err != nil {
		t.Fatalf("find the module: %v", err)
	}
	return dir
}

// Build compiles one of the module's commands, such as "cmd/halfway", once.
func Build(t T, pkg string) string {
	t.Helper()
	dir := Root(t)
	once, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		binary := filepath.Join(dir, ".cache", "bin", filepath.Base(pkg))
		build := exec.Command("go", "build", "-o", binary, "./"+pkg)
		build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w\n%s", err, out)
		}
		return binary, nil
	}))
	build, _ := once.(func() (string, error))
	binary, err := build()
	if err != nil {
		t.Fatalf("build %s: %v", pkg, err)
	}
	return binary
}

// Binary returns the halfway binary: HALFWAY_TEST_BINARY, or one built now.
func Binary(t T) string {
	t.Helper()
	if binary := os.Getenv("HALFWAY_TEST_BINARY"); binary != "" {
		return binary
	}
	return Build(t, "cmd/halfway")
}

// TempFile returns the path of a new file that holds text.
func TempFile(t T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	assert.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// FreePorts returns the first of count ports in a row that are free for TCP and
// UDP. They lie below the ephemeral range, so they stay free across a restart.
func FreePorts(t T, count int) int {
	t.Helper()
	const lowest, span, tries = 10_000, 22_000, 100
	for range tries {
		first, free := lowest+rand.IntN(span-count), 0 // no secret
		for free < count && reserve(t, first+free) {
			free++
		}
		if free == count {
			return first
		}
	}
	t.Fatalf("found no %d free ports in a row", count)
	return 0
}

// reserve keeps other tests, in any process, from choosing a port until this one
// ends, even while nothing is bound to it.
func reserve(t T, port int) bool {
	claim, err := net.Listen("unix", "@halfway-test-port-"+strconv.Itoa(port))
	if err != nil {
		return false
	}
	t.Cleanup(func() { _ = claim.Close() })
	address := ":" + strconv.Itoa(port)
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return false
	}
	defer func() { _ = tcp.Close() }()
	udp, err := net.ListenPacket("udp", address)
	return err == nil && udp.Close() == nil
}

// FreeAddress returns a loopback address whose port, and the next, are free.
func FreeAddress(t T) string {
	t.Helper()
	return "127.0.0.1:" + strconv.Itoa(FreePorts(t, 2))
}

// Eventually waits until holds reports true, and fails the test after Patience.
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	const interval = 20 * time.Millisecond
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(interval) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
