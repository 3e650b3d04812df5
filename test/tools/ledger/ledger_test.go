package ledger_test

import (
	"strings"
	"testing"

	"example.com/halfway/test/tools/ledger"
)

func TestBrokenPromisesAreFound(t *testing.T) {
	yes, no := func() bool { return true }, func() bool { return false }
	for name, c := range map[string]struct {
		acknowledged func() bool
		message      string
		outlets      []string
		want         string
	}{
		"kept":         {yes, "m", []string{"a", "b"}, ""},
		"never stored": {no, "m", nil, ""},
		"lost":         {yes, "m", nil, "never reached [a b]"},
		"half stored":  {no, "m", []string{"a"}, "never reached [b]"},
		"returned":     {yes, "m", []string{"a", "b", "a"}, "after it was completed"},
		"invented":     {no, "other", []string{"a"}, "invented"},
	} {
		l := ledger.New("a", "b")
		l.Send("m", c.acknowledged)
		for _, outlet := range c.outlets {
			l.Receive(outlet, c.message, yes)
		}
		if got := strings.Join(l.Broken(), "; "); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: %q", name, got)
		}
	}
}
