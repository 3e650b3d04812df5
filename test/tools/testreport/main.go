// Command testreport condenses the output of "go test -json" to a line for each
// package and the output of what went wrong. A skipped test counts as a failure.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

type event struct{ Action, Package, Test, Output string }

func main() {
	if !report(os.Stdin, os.Stdout) {
		os.Exit(1)
	}
}

// report returns whether tests ran and all of them passed.
func report(events io.Reader, out io.Writer) bool {
	running := map[string]map[string]*strings.Builder{} // output, by package and test
	tests := map[string]int{}                           // by outcome
	broken := false
	lines := bufio.NewScanner(events)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			e = event{Action: "build-output", Output: lines.Text() + "\n"}
		}
		if running[e.Package] == nil {
			running[e.Package] = map[string]*strings.Builder{}
		}
		outputs := running[e.Package]
		if outputs[e.Test] == nil {
			outputs[e.Test] = &strings.Builder{}
		}
		ended := e.Action == "pass" || e.Action == "fail" || e.Action == "skip"
		switch {
		case e.Action == "build-output":
			fmt.Fprint(out, e.Output)
		case e.Action == "output" && e.Output != "PASS\n" && !strings.HasPrefix(e.Output, "=== "):
			outputs[e.Test].WriteString(e.Output)
		case ended && e.Test != "":
			tests[e.Action]++
			if e.Action != "pass" {
				fmt.Fprint(out, outputs[e.Test])
			}
			delete(outputs, e.Test)
		case ended && e.Action != "skip":
			// A crash or a timeout leaves tests without an outcome.
			for _, test := range slices.Backward(slices.Sorted(maps.Keys(outputs))) {
				fmt.Fprint(out, outputs[test])
			}
			broken = broken || e.Action == "fail"
		}
	}
	fmt.Fprintf(out, "%d passed, %d failed, %d skipped\n", tests["pass"], tests["fail"], tests["skip"])
	return lines.Err() == nil && !broken && tests["pass"] > 0 && tests["fail"]+tests["skip"] == 0
}
