package keys

import (
	"context"
	"slices"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// Changes are the parts of a key that are to be different. Those that are nil stay.
type Changes struct {
	Rights       *Rights     `json:"rights,omitempty"`
	Path         *names.Path `json:"path,omitempty"`
	Domains      *[]string   `json:"domains,omitempty"`
	Expires      *time.Time  `json:"expires,omitempty"` // the zero time is never
	LastingRules *bool       `json:"lastingRules,omitempty"`
}

// Update changes a key and keeps its secrets. Neither before nor after can it be wider
// than by. What it had open is ended, and may be opened again on the new terms.
func (k *Keyring) Update(ctx context.Context, by Grant, name string, changes Changes) (Key, error) {
	return k.change(ctx, by, name, func(tx *directory.Tx, key *Key) error {
		old := *key
		setIfGiven(&key.Rights, changes.Rights)
		setIfGiven(&key.Path, changes.Path)
		setIfGiven(&key.Domains, changes.Domains)
		setIfGiven(&key.Expires, changes.Expires)
		setIfGiven(&key.LastingRules, changes.LastingRules)
		key.Domains = lowered(key.Domains)
		if key.Rights != old.Rights || !key.Path.Equal(old.Path) || !slices.Equal(key.Domains, old.Domains) || !key.Expires.Equal(old.Expires) {
			if key.Edition++; key.Operator {
				return fault.New(fault.NotAllowed, "the operator's key has every right, everywhere and for ever; make a narrower key")
			}
		}
		if err := key.validate(); err != nil {
			return err
		}
		if err := by.allowKey(key); err != nil {
			return err
		}
		keyTable.Put(tx, key.recordKey(by.Namespace), *key)
		return nil
	})
}

func setIfGiven[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
