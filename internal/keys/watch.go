package keys

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
)

// A credential reads SECRET-ID:RECORD-KEY, or SECRET-ID.EDITION:RECORD-KEY once its key has been updated.
func credentialOf(record string, key *Key, secret Secret) string {
	if key.Edition == 0 {
		return secret.ID + ":" + record
	}
	return secret.ID + "." + strconv.Itoa(key.Edition) + ":" + record
}

type watcher struct {
	namespace string
	end       func(error)
}

// Check returns why a Grant's Credential no longer works, or nil if it does.
func (k *Keyring) Check(ctx context.Context, credential string) error {
	state := k.directory.State()
	err := check(state, credential)
	if err != nil && k.directory.Refresh(ctx, state) {
		return check(k.directory.State(), credential)
	}
	return err
}

func check(state *directory.State, credential string) error {
	_, record, _ := strings.Cut(credential, ":")
	key := keyTable.Get(state, record)
	if err := checkAgainst(key, credential); err != nil {
		return err
	}
	if !key.Expires.IsZero() && time.Now().After(key.Expires) {
		return errKeyExpired(key)
	}
	return nil
}

// checkAgainst says why a credential does not belong to key as it now is, which may be nil.
func checkAgainst(key *Key, credential string) error {
	edition, record, _ := strings.Cut(credential, ":")
	id, _, _ := strings.Cut(edition, ".")
	switch {
	case key == nil || !slices.ContainsFunc(key.Secrets, func(s Secret) bool { return s.ID == id }):
		return errRevoked(record)
	case credential != credentialOf(record, key, Secret{ID: id}):
		// Not a refusal, so that clients come back and are judged afresh.
		return fault.New(fault.Unavailable, "key %q has been updated; connect again", key.Name)
	}
	return nil
}

func errRevoked(record string) error {
	_, rest, _ := strings.Cut(record, "/")
	name, _, _ := strings.Cut(rest, "/")
	return fault.New(fault.Unauthorized, "key %.140q has been revoked, or its secret replaced; ask for a new invite", name)
}

// Watch calls end once, in a goroutine of its own, when the grant expires, its key is
// updated, or its secret or namespace is removed, unless stop is called first.
func (k *Keyring) Watch(grant Grant, end func(error)) (stop func()) {
	var once sync.Once
	w := &watcher{grant.Namespace, func(err error) { once.Do(func() { go end(err) }) }}
	k.mu.Lock()
	if k.watchers[grant.Credential] == nil {
		k.watchers[grant.Credential] = map[*watcher]struct{}{}
	}
	k.watchers[grant.Credential][w] = struct{}{}
	k.mu.Unlock()

	if err := check(k.directory.State(), grant.Credential); err != nil {
		w.end(err)
	}
	var expiry *time.Timer
	if !grant.Expires.IsZero() {
		expiry = time.AfterFunc(time.Until(grant.Expires), func() {
			w.end(fault.New(fault.Expired, "key %q or its token expired at %s; ask for a new one",
				grant.KeyName, grant.Expires.UTC().Format(time.RFC3339)))
		})
	}
	return func() {
		once.Do(func() {})
		if expiry != nil {
			expiry.Stop()
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		if delete(k.watchers[grant.Credential], w); len(k.watchers[grant.Credential]) == 0 {
			delete(k.watchers, grant.Credential)
		}
	}
}

func (k *Keyring) keyChanged(record string, before, after *Key) {
	if before == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, secret := range before.Secrets {
		credential := credentialOf(record, before, secret)
		if err := checkAgainst(after, credential); err != nil {
			for w := range k.watchers[credential] {
				w.end(err)
			}
		}
	}
}

// namespaceChanged ends what the operator had open in a deleted namespace.
func (k *Keyring) namespaceChanged(name string, _, after *Namespace) {
	if after != nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, watchers := range k.watchers {
		for w := range watchers {
			if w.namespace == name {
				w.end(fault.New(fault.Unauthorized, "namespace %q has been deleted", name))
			}
		}
	}
}
