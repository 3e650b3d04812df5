package keys

import (
	"context"
	"slices"
	"strings"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// Bootstrap makes the default namespace with the operator's key and the keys in
// first, unless that has been done. A non-empty secret becomes the operator's.
func (k *Keyring) Bootstrap(ctx context.Context, secret string, first ...Key) error {
	if secret != "" && (len(secret) < MinOperatorSecret || strings.ContainsAny(secret, "; \t\r\n")) {
		return fault.New(fault.Invalid, "the operator's secret must be one word of at least %d characters, with no semicolon; "+
			"make one with: openssl rand -base64 32", MinOperatorSecret)
	}
	return k.directory.Update(ctx, func(tx *directory.Tx) error {
		root := keyTable.Get(&tx.State, namePrefix(names.DefaultNamespace, OperatorKeyName))
		if root != nil {
			if secret != "" && !slices.ContainsFunc(root.Secrets, func(s Secret) bool { return s.Value == secret }) {
				key := *root
				key.Secrets, key.Version = []Secret{newSecret(secret)}, key.Version+1
				keyTable.Put(tx, key.recordKey(names.DefaultNamespace), key)
			}
			return nil
		}
		namespaceTable.Put(tx, names.DefaultNamespace, Namespace{Name: names.DefaultNamespace, Created: time.Now().UTC()})
		key := newKey(Key{Name: OperatorKeyName, Rights: AllRights})
		key.Operator, key.Secrets = true, []Secret{newSecret(secret)}
		keyTable.Put(tx, key.recordKey(names.DefaultNamespace), key)
		for _, spec := range first {
			if err := addKey(tx, names.DefaultNamespace, newKey(spec)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Own returns a key of the default namespace to the node itself, or nil.
func (k *Keyring) Own(name string) *Key {
	return keyTable.Get(k.directory.State(), namePrefix(names.DefaultNamespace, name))
}

// OnOperatorChange calls notify when the operator's key changes. It must not block.
func (k *Keyring) OnOperatorChange(notify func()) (stop func()) {
	return keyTable.Subscribe(k.directory, func(_ string, _, after *Key) {
		if after != nil && after.Operator {
			notify()
		}
	})
}
