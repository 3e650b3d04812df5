package testbed

import (
	"log"
	"os"
	"slices"
	"strings"
)

// WithNode is for TestMain: it calls run with a node's credentials in the
// environment, as examples expect, and returns run's exit status.
func WithNode(run func() int) (status int) {
	var t standalone
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	for _, entry := range StartNode(&t).Operator.Env {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "HALFWAY_") {
			_ = os.Setenv(name, value)
		}
	}
	status = run()
	t.failed = status != 0
	return status
}

// standalone is a T outside any test.
type standalone struct {
	cleanups []func()
	failed   bool
}

func (*standalone) Helper()                           {}
func (*standalone) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (*standalone) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (t *standalone) Failed() bool                    { return t.failed }
func (t *standalone) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }

func (t *standalone) TempDir() string {
	dir, err := os.MkdirTemp("", "halfway-")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
