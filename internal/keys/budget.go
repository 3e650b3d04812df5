package keys

import (
	"cmp"
	"context"
	"math"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// What a namespace may hold unless the operator says otherwise. The default
// namespace is the operator's own, and may fill the store.
const (
	DefaultEntities      = 50_000
	DefaultTenantStorage = 10 << 30
)

// Budget is what the operator lets a namespace hold. A zero field is the default.
type Budget struct {
	Entities int   `json:"entities,omitempty"`
	Storage  int64 `json:"storage,omitempty"` // bytes of messages
}

func (b Budget) validate() error {
	if b.Entities < 0 || b.Entities > math.MaxInt32/4 || b.Storage < 0 {
		return fault.New(fault.Invalid, "the budget is out of range; give a positive number of entities and of bytes")
	}
	return nil
}

// Allowance is the namespace's Budget with its defaults filled in.
func (n *Namespace) Allowance() Budget {
	storage := int64(DefaultTenantStorage)
	if n.Name == names.DefaultNamespace {
		storage = math.MaxInt64
	}
	return Budget{cmp.Or(n.Budget.Entities, DefaultEntities), cmp.Or(n.Budget.Storage, storage)}
}

// SetBudget changes the parts of a namespace's budget that are not zero. What it
// holds already stays.
func (k *Keyring) SetBudget(ctx context.Context, by Grant, name string, changes Budget) error {
	if err := cmp.Or(by.AllowOperator(), changes.validate()); err != nil {
		return err
	}
	return k.directory.Update(ctx, func(tx *directory.Tx) error {
		stored := namespaceTable.Get(&tx.State, names.Fold(name))
		if stored == nil {
			return errNoNamespace(name)
		}
		changed := *stored
		changed.Budget = Budget{cmp.Or(changes.Entities, stored.Budget.Entities), cmp.Or(changes.Storage, stored.Budget.Storage)}
		namespaceTable.Put(tx, changed.Name, changed)
		return nil
	})
}
