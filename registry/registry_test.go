package registry

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
)

func plant(t *testing.T, paths ...string) *Tree {
	tree := New(directorytest.New(t))
	for _, path := range paths {
		leaf := Leaf{Path: names.MustParse(path), Kind: wire.KindQueue, Listed: strings.Contains(path, "open"), Reserved: strings.Contains(path, "gone")}
		if err := tree.Claim(t.Context(), "ns", leaf); err != nil {
			t.Fatal(err)
		}
	}
	return tree
}

// walk pages through a branch as a caller whose key covers key, or who has none.
func walk(t *testing.T, tree *Tree, key *names.Path, path string, window Window) (all []string, found bool) {
	view := View{Namespace: "ns", Covers: func(p names.Path) bool { return key != nil && key.Covers(p) }, Counts: func(*Leaf) map[string]int64 { return nil }}
	for {
		page, next, found := tree.Browse(t.Context(), view, names.MustParse(path), window)
		for _, entry := range page.Entries {
			all = append(all, entry.Path.String())
		}
		if window.After = next; next == "" {
			return all, found
		}
	}
}

func TestEveryPageSizeGivesEveryNameOnce(t *testing.T) {
	// The hyphen and the dot sort between a name and its slash, the digit just after.
	tree := plant(t, "a/x", "a/y/1", "a/y/2", "a-b", "a.c/d", "a0", "B")
	for depth, want := range map[int][]string{
		1:              {"a-b", "a.c", "a", "a0", "B"},
		2:              {"a-b", "a.c", "a.c/d", "a", "a/x", "a/y", "a0", "B"},
		names.MaxDepth: {"a-b", "a.c", "a.c/d", "a", "a/x", "a/y", "a/y/1", "a/y/2", "a0", "B"},
	} {
		for size := 1; size <= 11; size++ {
			if got, _ := walk(t, tree, &names.Path{}, "", Window{Size: size, Depth: depth}); !slices.Equal(got, want) {
				t.Errorf("depth %d, size %d: %q", depth, size, got)
			}
		}
	}
}

func TestVisibility(t *testing.T) {
	tree := plant(t, "shop/open", "shop/secret", "lab/one", "lab/two", "open-but/gone")
	window := Window{Size: MaxPageSize, Depth: names.MaxDepth}
	if got, _ := walk(t, tree, nil, "", window); !slices.Equal(got, []string{"shop", "shop/open"}) {
		t.Errorf("without a key: %q", got)
	}
	if got, _ := walk(t, tree, new(names.MustParse("lab/one")), "", window); !slices.Equal(got, []string{"lab", "lab/one", "shop", "shop/open"}) {
		t.Errorf("with a key: %q", got)
	}
	for _, hidden := range []string{"lab", "lab/one", "shop/secret", "shop/open/beneath", "open-but/gone", "absent"} {
		if _, found := walk(t, tree, nil, hidden, window); found {
			t.Errorf("%s is found without a key", hidden)
		}
	}
}

func TestNothingLivesAboveOrBeneathALeaf(t *testing.T) {
	tree := plant(t, "a/b")
	for _, leaf := range []Leaf{
		{Path: names.MustParse("A"), Kind: wire.KindQueue},
		{Path: names.MustParse("a/B/c"), Kind: wire.KindQueue},
		{Path: names.MustParse("a/b"), Kind: wire.KindTopic},
	} {
		if err := tree.Claim(t.Context(), "ns", leaf); !errors.Is(err, fault.Conflict) {
			t.Errorf("%+v: %v", leaf, err)
		}
		if err := tree.Claim(t.Context(), "other"+string(leaf.Kind)+leaf.Path.Base(), leaf); err != nil {
			t.Errorf("in another namespace: %v", err)
		}
	}
	if err := errors.Join(tree.Release(t.Context(), "ns", names.MustParse("a/b")), tree.Claim(t.Context(), "ns", Leaf{Path: names.MustParse("a"), Kind: wire.KindHub})); err != nil {
		t.Error(err)
	}
}
