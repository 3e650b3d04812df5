package names

import (
	"errors"
	"strings"
	"testing"

	"example.com/halfway/internal/fault"
)

func TestParse(t *testing.T) {
	for text, want := range map[string][2]string{
		"":                {"", ""},
		"/":               {"", ""},
		"/Office/DB/":     {"Office/DB", "office/db"},
		"cafe\u0301/É":    {"café/É", "café/é"},
		"a b/<b>&x/a$":    {"a b/<b>&x/a$", "a b/<b>&x/a$"},
		"v1.2/.well/..ok": {"v1.2/.well/..ok", "v1.2/.well/..ok"},
	} {
		if p, err := Parse(text); err != nil || [2]string{p.String(), p.Key()} != want {
			t.Errorf("Parse(%q) = %q, %q, %v", text, p, p.Key(), err)
		}
	}
	for _, text := range []string{"a//b", "a/./b", "a/../b", "$x", "a/$b", "a /b", `a\b`, "a?b", "a#b", "a%2Fb", "a\x00", "a\nb", "a\x1b[2J", "a\u202eb", "\xff"} {
		if _, err := Parse(text); !errors.Is(err, fault.Invalid) {
			t.Errorf("Parse(%q): %v", text, err)
		}
	}
}

func TestLimits(t *testing.T) {
	for _, largest := range [][2]string{
		{strings.Repeat("é", MaxLength), "e"},
		{"a" + strings.Repeat("/a", MaxDepth-1), "/a"},
	} {
		if _, err := Parse(largest[0]); err != nil {
			t.Error(err)
		}
		if _, err := Parse(largest[0] + largest[1]); err == nil {
			t.Errorf("%q is accepted", largest[0]+largest[1])
		}
	}
}

func TestCovers(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"", "a"}: true, {"a/b", "A/B"}: true, {"a/b", "a/b/c"}: true,
		{"a/b", "a/bc"}: false, {"a/b", "a"}: false, {"a", ""}: false,
	} {
		if MustParse(pair[0]).Covers(MustParse(pair[1])) != want {
			t.Errorf("%q covers %q: want %t", pair[0], pair[1], want)
		}
	}
}

func TestNamespacesAndDomains(t *testing.T) {
	if name, err := ParseNamespace("Acme-1"); name != "acme-1" || err != nil {
		t.Error(name, err)
	}
	if name, err := ParseDomain("App.Example.COM."); name != "app.example.com" || err != nil {
		t.Error(name, err)
	}
	for _, bad := range []string{"", "-a", "a/b", "a_b", "a..b", "a:1", strings.Repeat("a", 64)} {
		_, asNamespace := ParseNamespace(bad)
		if _, asDomain := ParseDomain(bad); asNamespace == nil || asDomain == nil {
			t.Errorf("%q: %v, %v", bad, asNamespace, asDomain)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a/b", "/A/", "İ/ß/ſ", "e\u0301", "a/../b", "\u0958"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse(text)
		if err != nil {
			return
		}
		// Stored paths are parsed again when they are read.
		if again, err := Parse(p.String()); err != nil || again != p {
			t.Fatalf("%q is not stable: %q, %v", p, again, err)
		}
		for prefix := range p.Lineage() {
			if alone, err := Parse(prefix.String()); err != nil || alone != prefix || !prefix.Covers(p) {
				t.Fatalf("the prefix %q of %q reads as %q, %v", prefix, p, alone, err)
			}
		}
	})
}
