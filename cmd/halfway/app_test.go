package main

import (
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/testbed/assert"
)

// Whether quic-go has anything to say depends on the machine's sysctls, so the test speaks for it.
func TestWhatLibrariesLogTakesOurForm(t *testing.T) {
	const quiet = "QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING"
	defer log.SetOutput(os.Stderr)
	for verbose, want := range map[bool]string{false: "true", true: ""} {
		t.Setenv(quiet, "")
		var logged strings.Builder
		args := []string{"version", "--json"}
		if verbose {
			args = append(args, "--verbose")
		}
		assert.Equal(t, "the exit status", run(t.Context(), &app{stdout: new(strings.Builder), stderr: &logged}, args), 0)
		log.Print("the buffer is small")
		assert.Contains(t, logged.String(), `"level":"WARN","msg":"the buffer is small"}`)
		assert.Equal(t, quiet, os.Getenv(quiet), want)
	}
}

func TestReceiveAsksForMoreOnlyWhileItWaitsForThePath(t *testing.T) {
	const near, far, quick = time.Millisecond, 100 * time.Millisecond, 5 * time.Millisecond
	assert.Same(t, "near", nextPrefetch(250, 250, near, quick), 250)
	assert.Same(t, "far", nextPrefetch(250, 250, far, quick), 1000)
	assert.Same(t, "at the limit", nextPrefetch(1000, 1000, far, quick), 1000)
	assert.Same(t, "after a long poll for a few", nextPrefetch(3, 1000, time.Minute, quick), 250)
	assert.Same(t, "a reader slower than the path", nextPrefetch(1000, 1000, far, 2*far), 250)
	assert.Same(t, "a slow reader", nextPrefetch(1000, 1000, far, 2*time.Second), 1)
}
