// Package registry is the tree of names that relay endpoints and broker entities
// share, and the feeds in which it is browsed.
package registry

import (
	"context"
	"iter"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
)

// Only leaves are stored, at NAMESPACE/PATH. A branch is whatever lies above one.
const leafTable directory.Table[Leaf] = "leaf/"

// Leaf is a name at which something lives.
type Leaf struct {
	Path    names.Path `json:"path"`
	Kind    wire.Kind  `json:"kind"`
	Listed  bool       `json:"listed,omitempty"` // shown to callers without a key
	Public  bool       `json:"public,omitempty"` // open to them
	Created time.Time  `json:"created"`
	// Reserved marks an endpoint whose listeners vanished. It holds the name for
	// their return, and is shown to nobody.
	Reserved bool `json:"reserved,omitempty"`
}

// Tree is the names of all namespaces. It is safe for concurrent use.
type Tree struct{ directory *directory.Directory }

// New returns the tree that a directory holds.
func New(d *directory.Directory) *Tree { return &Tree{d} }

// Key is where the records of a name are kept, in this table and in others.
func Key(namespace string, path names.Path) string { return namespace + "/" + path.Key() }

func beneath(namespace string, path names.Path) string {
	if path.IsRoot() {
		return namespace + "/"
	}
	return Key(namespace, path) + "/"
}

// Find returns the leaf at or above path, or nil. There is at most one.
func (t *Tree) Find(namespace string, path names.Path) *Leaf {
	return find(t.directory.State(), namespace, path)
}

// Lookup is Find, catching up with the other nodes before it gives up.
func (t *Tree) Lookup(ctx context.Context, namespace string, path names.Path) *Leaf {
	state := t.directory.State()
	leaf := find(state, namespace, path)
	if leaf == nil && !path.IsRoot() && t.directory.Refresh(ctx, state) {
		return t.Find(namespace, path)
	}
	return leaf
}

func find(state *directory.State, namespace string, path names.Path) *Leaf {
	for prefix := range path.Lineage() {
		if leaf := leafTable.Get(state, Key(namespace, prefix)); leaf != nil {
			return leaf
		}
	}
	return nil
}

// Leaves yields the leaves beneath path, in order.
func (t *Tree) Leaves(namespace string, path names.Path) iter.Seq[*Leaf] {
	return func(yield func(*Leaf) bool) {
		for _, leaf := range leafTable.All(t.directory.State(), beneath(namespace, path)) {
			if !yield(leaf) {
				return
			}
		}
	}
}

// Claim takes a name. Claiming it again for the same kind succeeds; any other
// clash is a fault.Conflict.
func (t *Tree) Claim(ctx context.Context, namespace string, leaf Leaf) error {
	return t.directory.Update(ctx, func(tx *directory.Tx) error { return Put(tx, namespace, leaf) })
}

// Release gives up a broker entity's name. It leaves an endpoint alone.
func (t *Tree) Release(ctx context.Context, namespace string, path names.Path) error {
	return t.directory.Update(ctx, func(tx *directory.Tx) error {
		if leaf := leafTable.Get(&tx.State, Key(namespace, path)); leaf != nil && !leaf.Kind.IsEndpoint() {
			Remove(tx, namespace, path)
		}
		return nil
	})
}

// Put is Claim as part of a larger update.
func Put(tx *directory.Tx, namespace string, leaf Leaf) error {
	if leaf.Path.IsRoot() {
		return fault.New(fault.Invalid, "nothing can live at the root; give a name such as office/db")
	}
	leaf.Created = time.Now().UTC()
	switch taken := find(&tx.State, namespace, leaf.Path); {
	case taken == nil:
		for range leafTable.All(&tx.State, beneath(namespace, leaf.Path)) {
			return fault.New(fault.Conflict, "/%s is a branch with names beneath it; choose another name", leaf.Path)
		}
	case !taken.Path.Equal(leaf.Path):
		return fault.New(fault.Conflict, "/%s is a %s, and nothing can be created beneath one; choose another name", taken.Path, describe(taken.Kind))
	case taken.Kind != leaf.Kind:
		return fault.New(fault.Conflict, "/%s is already a %s; choose another name", taken.Path, describe(taken.Kind))
	default:
		leaf.Created = taken.Created
	}
	leafTable.Put(tx, Key(namespace, leaf.Path), leaf)
	return nil
}

// Remove deletes the leaf at path, as part of a larger update.
func Remove(tx *directory.Tx, namespace string, path names.Path) {
	leafTable.Delete(tx, Key(namespace, path))
}

// Erase deletes a namespace's whole tree, as part of a larger update.
func Erase(tx *directory.Tx, namespace string) { leafTable.DeleteAll(tx, namespace+"/") }

func describe(kind wire.Kind) string {
	if kind.IsEndpoint() {
		return "relay endpoint of kind " + string(kind)
	}
	return string(kind)
}
