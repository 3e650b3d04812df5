package keys

import (
	"context"
	"strings"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
)

// Status is a key without its secrets.
type Status struct {
	Key
	LastSeen time.Time `json:"lastSeen,omitzero"`
	Rotating bool      `json:"rotating"` // the previous secret still works
}

// Create makes a key from the name, rights, path, domains and expiry of spec. It
// can be no wider than by, whose expiry it takes if it has none.
func (k *Keyring) Create(ctx context.Context, by Grant, spec Key) (Key, error) {
	key := newKey(spec)
	if key.Expires.IsZero() {
		key.Expires = by.Expires
	}
	if err := by.allowKey(&key); err != nil {
		return Key{}, err
	}
	return key, k.directory.Update(ctx, func(tx *directory.Tx) error { return addKey(tx, by.Namespace, key) })
}

func newKey(spec Key) Key {
	return Key{
		Name: spec.Name, Rights: spec.Rights, Path: spec.Path, Domains: lowered(spec.Domains), Expires: spec.Expires, LastingRules: spec.LastingRules,
		Created: time.Now().UTC(), Version: 1, Secrets: []Secret{newSecret("")},
	}
}

func lowered(domains []string) (lower []string) {
	for _, domain := range domains {
		lower = append(lower, strings.ToLower(domain))
	}
	return lower
}

func addKey(tx *directory.Tx, namespace string, key Key) error {
	if err := key.validate(); err != nil {
		return err
	}
	if namespaceTable.Get(&tx.State, namespace) == nil {
		return errNoNamespace(namespace)
	}
	if keyTable.Get(&tx.State, key.recordKey(namespace)) != nil {
		return fault.New(fault.Conflict, "there already is a key %q; choose another name, or update or rotate that one", key.Name)
	}
	count := 0
	for range keyTable.All(&tx.State, namespace+"/") {
		count++
	}
	if count >= MaxKeys {
		return fault.New(fault.Quota, "the namespace has its limit of %d keys; revoke some", MaxKeys)
	}
	keyTable.Put(tx, key.recordKey(namespace), key)
	return nil
}

// List returns the keys beneath the path that by manages.
func (k *Keyring) List(ctx context.Context, by Grant) ([]Status, error) {
	if err := by.Allow(Manage, by.Path); err != nil {
		return nil, err
	}
	k.directory.Refresh(ctx, nil)
	state := k.directory.State()
	list := []Status{}
	k.mu.Lock()
	defer k.mu.Unlock()
	for record, key := range keyTable.All(state, by.Namespace+"/") {
		if key.Rule || !by.Covers(key.Path) {
			continue
		}
		status := Status{Key: *key, LastSeen: k.seen[record].UTC(), Rotating: len(key.Secrets) > 1}
		if stored := seenTable.Get(state, record); stored != nil && stored.After(status.LastSeen) {
			status.LastSeen = *stored
		}
		status.Secrets = nil
		list = append(list, status)
	}
	return list, nil
}

// Reveal returns a key with its secrets, if it is no wider than by.
func (k *Keyring) Reveal(ctx context.Context, by Grant, name string) (Key, error) {
	return k.change(ctx, by, name, func(*directory.Tx, *Key) error { return nil })
}

// Rotate gives a key a new secret. The old one works until FinishRotation.
func (k *Keyring) Rotate(ctx context.Context, by Grant, name string) (Key, error) {
	return k.change(ctx, by, name, func(tx *directory.Tx, key *Key) error {
		if len(key.Secrets) > 1 {
			return fault.New(fault.Conflict, "key %q is being rotated already; first run: halfway key rotate %s --finish", name, name)
		}
		key.Secrets, key.Version = []Secret{newSecret(""), key.Secrets[0]}, key.Version+1
		keyTable.Put(tx, key.recordKey(by.Namespace), *key)
		return nil
	})
}

// FinishRotation removes a key's previous secret, and ends what it had open.
func (k *Keyring) FinishRotation(ctx context.Context, by Grant, name string) (Key, error) {
	return k.change(ctx, by, name, func(tx *directory.Tx, key *Key) error {
		key.Secrets = key.Secrets[:1]
		keyTable.Put(tx, key.recordKey(by.Namespace), *key)
		return nil
	})
}

// Revoke removes a key, and ends what it had open.
func (k *Keyring) Revoke(ctx context.Context, by Grant, name string) error {
	_, err := k.change(ctx, by, name, func(tx *directory.Tx, key *Key) error {
		if key.Operator {
			return fault.New(fault.NotAllowed, "the operator's key cannot be revoked; rotate it, then finish the rotation")
		}
		keyTable.Delete(tx, key.recordKey(by.Namespace))
		seenTable.Delete(tx, key.recordKey(by.Namespace))
		return nil
	})
	return err
}

// change runs apply on a copy of the named key, if by may manage that key.
func (k *Keyring) change(ctx context.Context, by Grant, name string, apply func(*directory.Tx, *Key) error) (key Key, err error) {
	if err := by.Allow(Manage, by.Path); err != nil {
		return Key{}, err
	}
	err = k.directory.Update(ctx, func(tx *directory.Tx) error {
		stored := keyTable.Get(&tx.State, namePrefix(by.Namespace, name))
		if stored == nil || !by.Covers(stored.Path) {
			return fault.New(fault.NotFound, "there is no key %.140q beneath /%s; see: halfway key list", name, by.Path)
		}
		if err := by.allowKey(stored); err != nil {
			return err
		}
		key = *stored
		return apply(tx, &key)
	})
	return key, err
}
