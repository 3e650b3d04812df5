package main

import (
	"log"
	"os"
	"strings"
	"testing"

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
