package keys

import (
	"context"

	"example.com/halfway/internal/directory"
)

// ClearPlacements records that every namespace's messages are in the directory's own
// store, as they are after a restore.
func (k *Keyring) ClearPlacements(ctx context.Context) error {
	return k.directory.Update(ctx, func(tx *directory.Tx) error {
		for _, namespace := range namespacesIn(&tx.State) {
			if namespace.Store != "" {
				namespace.Store = ""
				namespaceTable.Put(tx, namespace.Name, namespace)
			}
		}
		return nil
	})
}
