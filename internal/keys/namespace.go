package keys

import (
	"context"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// MaxNamespaces bounds the tenants of one node or cluster.
const MaxNamespaces = 10_000

const namespaceTable directory.Table[Namespace] = "namespace/"

// Namespace is a tenant.
type Namespace struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	// Store is the URL of a further database that holds the namespace's messages.
	// It may contain a password.
	Store  string `json:"store,omitempty"`
	Budget Budget `json:"budget,omitzero"`
}

func errNoNamespace(name string) error {
	return fault.New(fault.NotFound, "there is no namespace %.70q; see: halfway namespace list", name)
}

// Namespace returns the namespace of that name, or nil.
func (k *Keyring) Namespace(name string) *Namespace { return NamespaceIn(k.directory.State(), name) }

// NamespaceIn is Namespace for an update, which must see what those before it in its
// group have done. The published state does not have that yet.
func NamespaceIn(state *directory.State, name string) *Namespace {
	return namespaceTable.Get(state, name)
}

// Namespaces returns all namespaces, in order.
func (k *Keyring) Namespaces() []Namespace { return namespacesIn(k.directory.State()) }

func namespacesIn(state *directory.State) (all []Namespace) {
	for _, namespace := range namespaceTable.All(state, "") {
		all = append(all, *namespace)
	}
	return all
}

// OnNamespaceChange calls notify when a namespace comes (before is nil), changes or goes
// (after is nil), on any node. It must not block.
func (k *Keyring) OnNamespaceChange(notify func(name string, before, after *Namespace)) (stop func()) {
	return namespaceTable.Subscribe(k.directory, notify)
}

// CreateNamespace makes a namespace and returns its first key, which has every
// right in it.
func (k *Keyring) CreateNamespace(ctx context.Context, by Grant, spec Namespace) (_ Namespace, _ Key, err error) {
	if err := by.AllowOperator(); err != nil {
		return Namespace{}, Key{}, err
	}
	if spec.Name, err = names.ParseNamespace(spec.Name); err != nil {
		return Namespace{}, Key{}, err
	}
	if err := spec.Budget.validate(); err != nil {
		return Namespace{}, Key{}, err
	}
	spec.Created = time.Now().UTC()
	key := newKey(Key{Name: OperatorKeyName, Rights: AllRights, Expires: by.Expires})
	return spec, key, k.directory.Update(ctx, func(tx *directory.Tx) error {
		if namespaceTable.Get(&tx.State, spec.Name) != nil {
			return fault.New(fault.Conflict, "there already is a namespace %q; choose another name", spec.Name)
		}
		if len(namespacesIn(&tx.State)) >= MaxNamespaces {
			return fault.New(fault.Quota, "there are %d namespaces already; delete some", MaxNamespaces)
		}
		namespaceTable.Put(tx, spec.Name, spec)
		return addKey(tx, spec.Name, key)
	})
}

// DeleteNamespace removes a namespace with its keys. erase removes, in the same
// commit, what other tables hold for it.
func (k *Keyring) DeleteNamespace(ctx context.Context, by Grant, name string, erase func(*directory.Tx, string)) (err error) {
	if err := by.AllowOperator(); err != nil {
		return err
	}
	if name, err = names.ParseNamespace(name); err != nil {
		return err
	}
	if name == names.DefaultNamespace {
		return fault.New(fault.NotAllowed, "the default namespace holds the operator's key and cannot be deleted")
	}
	return k.directory.Update(ctx, func(tx *directory.Tx) error {
		if namespaceTable.Get(&tx.State, name) == nil {
			return errNoNamespace(name)
		}
		namespaceTable.Delete(tx, name)
		keyTable.DeleteAll(tx, name+"/")
		seenTable.DeleteAll(tx, name+"/")
		ruleTable.DeleteAll(tx, name+"/")
		erase(tx, name)
		return nil
	})
}
