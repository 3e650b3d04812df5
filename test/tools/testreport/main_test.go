package main

import (
	"strings"
	"testing"
)

func TestReport(t *testing.T) {
	const good = `{"Action":"output","Package":"p","Test":"TestA","Output":"quiet\n"}
{"Action":"pass","Package":"p","Test":"TestA"}
{"Action":"skip","Package":"without/tests"}
{"Action":"output","Package":"p","Test":"TestB","Output":"reason\n"}
`
	for last, want := range map[string]struct {
		ok     bool
		output string
	}{
		`{"Action":"pass","Package":"p","Test":"TestB"}`: {true, "2 passed, 0 failed, 0 skipped\n"},
		`{"Action":"fail","Package":"p","Test":"TestB"}`: {false, "reason\n1 passed, 1 failed, 0 skipped\n"},
		`{"Action":"skip","Package":"p","Test":"TestB"}`: {false, "reason\n1 passed, 0 failed, 1 skipped\n"},
		`{"Action":"fail","Package":"p"}`:                {false, "reason\n1 passed, 0 failed, 0 skipped\n"},
	} {
		var out strings.Builder
		if ok := report(strings.NewReader(good+last), &out); ok != want.ok || out.String() != want.output {
			t.Errorf("after %s: %t, %q; want %+v", last, ok, &out, want)
		}
	}
}
