package gate

import (
	"net/url"
	"strings"
	"testing"

	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

func gateWithLeaf(t testing.TB) *Gate {
	g := &Gate{Tree: registry.New(directorytest.New(t)), Hosts: []string{"relay.example", "www.relay.example"}}
	if err := g.Tree.Claim(t.Context(), "ns", registry.Leaf{Path: names.MustParse("Café/app"), Kind: wire.KindHTTP}); err != nil {
		t.Fatal(err)
	}
	return g
}

func TestLocate(t *testing.T) {
	g := gateWithLeaf(t)
	for escaped, want := range map[string]string{
		"/":                             "||/",
		"/caf%C3%A9/APP":                "leaf Café/app||",
		"/caf%C3%A9%2fapp%2Fx":          "leaf Café/app|x|/x",
		"/caf%C3%A9/app/a%2Fb/../$c/":   "leaf Café/app|a/b,..,$c|/a%2Fb/../$c/",
		"/caf%C3%A9/apple":              "café/apple||",
		"/caf%C3%A9/x/../app":           "café/x|..,app|/../app",
		"/caf%C3%A9//app":               "café|,app|//app",
		"/%24Resources/Queues":          "|$Resources,Queues|/%24Resources/Queues",
		"/queue/$DeadLetterQueue/messa": "queue|$DeadLetterQueue,messa|/$DeadLetterQueue/messa",
	} {
		a := g.Locate(t.Context(), "ns", escaped)
		got := a.Path.String() + "|" + strings.Join(a.Rest, ",") + "|" + a.RawRest
		if a.Leaf != nil {
			got = "leaf " + got
		}
		if got != want {
			t.Errorf("%s: %s, want %s", escaped, got, want)
		}
	}
}

func TestNamespaceOf(t *testing.T) {
	g := gateWithLeaf(t)
	for host, want := range map[string]string{"ACME.relay.example:443": "acme", "relay.example": "", "www.relay.example": "", "a.b.relay.example": "", "other.example": ""} {
		if got := g.NamespaceOf(host); got != want {
			t.Errorf("%s: %q", host, got)
		}
	}
}

func FuzzLocate(f *testing.F) {
	g := gateWithLeaf(f)
	for _, seed := range []string{"/caf%C3%A9/app/x?y", "/a%2F%2Fb", "//", "*", "/%2e%2e/a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		u, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		a := g.Locate(t.Context(), "ns", u.EscapedPath())
		rest, _ := url.PathUnescape(a.RawRest)
		head, whole := strings.CutSuffix(u.Path, rest)
		if path, err := names.Parse(head); !whole || err != nil || !path.Equal(a.Path) {
			t.Fatalf("%q is divided into %q and %q", target, a.Path, a.RawRest)
		}
	})
}
