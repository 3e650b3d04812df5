package registry

import (
	"context"
	"strings"
	"time"

	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
)

// Sizes of a page of children.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// KindBranch is the kind of a name that only holds other names.
const KindBranch wire.Kind = "branch"

// Entry is one name, as a caller sees it.
type Entry struct {
	Name    string     `json:"name"`
	Path    names.Path `json:"path"`
	Kind    wire.Kind  `json:"kind"`
	URL     string     `json:"url"`
	Listed  bool       `json:"listed,omitempty"`
	Updated time.Time  `json:"updated"`
	// Counts are live figures, such as listeners or messages, for callers with a key.
	Counts map[string]int64 `json:"counts,omitempty"`
}

// Page is a name with some of its children.
type Page struct {
	Entry
	Namespace string  `json:"namespace"`
	Entries   []Entry `json:"entries"`
	Self      string  `json:"self"`
	Up        string  `json:"up,omitempty"`
	Next      string  `json:"next,omitempty"`
}

// View is what one caller may see, and where.
type View struct {
	Namespace string
	Origin    string                // scheme and host, for links
	Covers    func(names.Path) bool // whether the caller's key reaches a leaf
	Counts    func(*Leaf) map[string]int64
}

func (v View) sees(leaf *Leaf) bool { return !leaf.Reserved && (leaf.Listed || v.Covers(leaf.Path)) }

// entry describes path, which is leaf's own or that of a branch above it.
func (v View) entry(path names.Path, leaf *Leaf) Entry {
	entry := Entry{Name: path.Base(), Path: path, Kind: KindBranch, URL: v.Origin + path.Escaped(), Updated: leaf.Created}
	if path.Equal(leaf.Path) {
		entry.Kind, entry.Listed = leaf.Kind, leaf.Listed
		if v.Covers(path) {
			entry.Counts = v.Counts(leaf)
		}
	}
	return entry
}

// Window picks a page.
type Window struct {
	After string // a cursor from the page before
	Size  int    // branches on the way to the last name may add to it
	Depth int    // 1 for the children alone
}

// Browse returns the names beneath path, each branch before what it holds, and the
// cursor of the next page. It reports false for a name that is absent or hidden,
// which a caller cannot tell apart.
func (t *Tree) Browse(ctx context.Context, view View, path names.Path, window Window) (page Page, next string, found bool) {
	t.directory.Refresh(ctx, nil)
	state, prefix := t.directory.State(), beneath(view.Namespace, path)
	page = Page{Namespace: view.Namespace, Entries: []Entry{}}
	page.Entry = Entry{Path: path, Kind: KindBranch, URL: view.Origin + "/", Updated: time.Unix(0, 0).UTC()}
	if !path.IsRoot() {
		page.Up = view.Origin + path.Parent().Escaped()
	}
	if leaf := find(state, view.Namespace, path); leaf != nil {
		if !leaf.Path.Equal(path) || !view.sees(leaf) {
			return Page{}, "", false
		}
		page.Entry = view.entry(leaf.Path, leaf)
		return page, "", true
	}
	// firstVisible finds the next leaf that the caller may see.
	firstVisible := func(from string) *Leaf {
		for _, leaf := range leafTable.From(state, prefix, prefix+from) {
			if view.sees(leaf) {
				return leaf
			}
		}
		return nil
	}
	if leaf := firstVisible(""); leaf != nil {
		page.Entry = view.entry(leaf.Path.Prefix(path.Depth()), leaf)
	} else {
		return page, "", path.IsRoot() || view.Covers(path) && !view.Covers(path.Parent())
	}
	for after := window.After; ; {
		leaf := firstVisible(resumeAfter(after))
		if leaf == nil {
			return page, "", true
		}
		if len(page.Entries) >= window.Size {
			return page, after, true
		}
		previous := prefix + after
		for depth := path.Depth() + 1; depth <= min(leaf.Path.Depth(), path.Depth()+window.Depth); depth++ {
			name := leaf.Path.Prefix(depth)
			if after = Key(view.Namespace, name)[len(prefix):]; depth < leaf.Path.Depth() {
				after += "/"
			}
			if !strings.HasPrefix(previous, Key(view.Namespace, name)+"/") {
				page.Entries = append(page.Entries, view.entry(name, leaf))
			}
		}
		if leaf.Created.After(page.Updated) {
			page.Updated = leaf.Created
		}
	}
}

// resumeAfter returns the first key past a name. A cursor is its relative path,
// with a slash if it is a branch, whose leaves are then all skipped.
func resumeAfter(cursor string) string {
	if branch, ok := strings.CutSuffix(cursor, "/"); ok {
		return branch + string('/'+1)
	}
	return cursor + "\x00"
}
