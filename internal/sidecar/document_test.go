package sidecar

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

const sample = `admin = 7_081 # a port

[[expose]]
Allow_IP = [
  "a", 'b',
]
"path" = """
db"""
[[connect]]
`

func TestParseKeepsLines(t *testing.T) {
	d := Parse("f", sample)
	want := []Table{
		{Settings: []Setting{{"admin", []string{"7081"}, false, 1}}},
		{"expose", 3, []Setting{{"allow-ip", []string{"a", "b"}, true, 4}, {"path", []string{"db"}, false, 7}}},
		{"connect", 9, nil},
	}
	if diff := cmp.Diff(want, append([]Table{d.Top}, d.Entries...)); diff != "" || d.Err() != nil {
		t.Error(diff, d.Err())
	}
}

func TestParseRefusesWhatIsPastALimit(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("[[expose]]\n", MaxEntries+1): "more than 10000 entries",
		strings.Repeat("[other]\n", 100_000):         "and more",
		"\na = " + strings.Repeat("[", 8<<20):        "line 2",
		"\n\na = 'cut":                               "line 3",
		"\n\na =":                                    "line 3",
	} {
		if err := Parse("f", text).Err(); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 4000 {
			t.Errorf("%.20q: got %.200v, want %q", text, err, want)
		}
	}
}

func TestWatcherWaitsForAFileToRest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	w := watcher{read: Files{}}
	w.read.Watch(path)
	for _, text := range []string{"a", "ab", "abc"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil || w.changed() {
			t.Fatalf("a file that is still being written counts as changed, or: %v", err)
		}
	}
	if !w.changed() {
		t.Error("the change was missed")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("connect = [{path = 'a', listed = true}, 1]\n[a.b]\nc = {d = [[1]]}")
	f.Fuzz(func(t *testing.T, text string) {
		d, lines := Parse("f", text), strings.Count(text, "\n")+1
		for _, table := range append(d.Entries, d.Top) {
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			flags.Bool("listed", false, "")
			flags.String("path", "", "a `file`")
			if !d.Apply(table, flags) && d.Err() == nil {
				t.Error("a table was refused without a reason")
			}
		}
		for _, p := range d.problems {
			if p.line < 0 || p.line > lines {
				t.Errorf("line %d of %d", p.line, lines)
			}
		}
	})
}
