//go:build linux && amd64

package soak_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// useProbedBinary has the testbed run halfway with testdata/probe linked in.
func useProbedBinary(t *testing.T) {
	root, overlay := testbed.Root(t), filepath.Join(t.TempDir(), "overlay.json")
	assert.OK(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`,
		filepath.Join(root, "cmd/halfway/probe.go"), filepath.Join(root, "test/soak/testdata/main.go")), 0o600))
	program := filepath.Join(root, ".cache/bin/halfway-probed")
	build := exec.Command("go", "build", fmt.Sprint("-race=", *detectRaces), "-overlay", overlay, "-ldflags=-checklinkname=0", "-o", program, "./cmd/halfway")
	if build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0"); *detectRaces {
		build.Env = append(build.Env, "CGO_ENABLED=1")
	}
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Setenv("HALFWAY_TEST_BINARY", program)
}

// clock is the wall clock of the processes that have its variable.
type clock struct {
	t    *testing.T
	file *os.File
}

func newClock(t *testing.T) clock {
	file, err := os.Create(filepath.Join(t.TempDir(), "clock"))
	assert.OK(t, err)
	t.Cleanup(func() { file.Close() })
	c := clock{t, file}
	c.set(0)
	return c
}

func (c clock) variable() string { return "SOAK_CLOCK=" + c.file.Name() }

// set puts the clock so far ahead of the machine's, in one store to memory, so that
// no reader sees half of it.
func (c clock) set(ahead time.Duration) {
	assert.OK(c.t, c.file.Truncate(8))
	shared, err := syscall.Mmap(int(c.file.Fd()), 0, 8, syscall.PROT_WRITE, syscall.MAP_SHARED)
	assert.OK(c.t, err)
	binary.LittleEndian.PutUint64(shared, uint64(ahead/time.Second))
	assert.OK(c.t, syscall.Munmap(shared))
}

// usage is what a process holds.
type usage struct {
	goroutines, descriptors, heapKiB int
	stacks                           string
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d KiB of heap", u.goroutines, u.descriptors, u.heapKiB)
}

func usageOf(p *testbed.Process) (u usage) {
	p.Signal(syscall.SIGUSR1)
	event := p.Event("usage")
	u.goroutines, _ = strconv.Atoi(event["goroutines"])
	u.heapKiB, _ = strconv.Atoi(event["heapKiB"])
	u.descriptors, u.stacks = p.Descriptors(), event["stacks"]
	return u
}

// expectSound fails the test if p has ended, or has met a race or a panic.
func expectSound(t *testing.T, p *testbed.Process) {
	t.Helper()
	if p.Exited() {
		t.Errorf("%s ended by itself with status %d", p, p.Wait())
	}
	for _, sign := range []string{"WARNING: DATA RACE", "panic"} {
		if _, rest, found := strings.Cut(p.Log(), sign); found {
			t.Errorf("%s: %s%.8000s", p, sign, rest)
		}
	}
}
