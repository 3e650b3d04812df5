package keys

import (
	"cmp"
	"context"
	"crypto/subtle"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
)

// Keyring verifies credentials and manages keys. It is safe for concurrent use.
type Keyring struct {
	directory *directory.Directory

	mu       sync.Mutex
	watchers map[string]map[*watcher]struct{} // by credential
	seen     map[string]time.Time             // by record key; not yet stored
}

// New returns the keyring of a directory.
func New(d *directory.Directory) *Keyring {
	k := &Keyring{directory: d, watchers: map[string]map[*watcher]struct{}{}, seen: map[string]time.Time{}}
	keyTable.Subscribe(d, k.keyChanged)
	namespaceTable.Subscribe(d, k.namespaceChanged)
	return k
}

// Verify checks a token. namespace is the one that the request named, or "".
func (k *Keyring) Verify(ctx context.Context, namespace, text string) (Grant, error) {
	token, err := sas.ParseToken(text)
	if err != nil {
		return Grant{}, err
	}
	grant, err := k.authenticate(ctx, namespace, token.KeyName, token.Audience, token.SignedWith)
	if err != nil {
		return Grant{}, err
	}
	if now := time.Now(); now.After(token.Expires) {
		return Grant{}, fault.New(fault.Expired, "the token expired at %s, %s ago by the node's clock; make a new one, or check this machine's clock",
			token.Expires.UTC().Format(time.RFC3339), now.Sub(token.Expires).Round(time.Second))
	}
	if token.Audience != sas.HolderAudience {
		// The operator can read every secret, which would outlast any token.
		grant.audience, grant.lent, grant.Operator = names.Fold(token.Audience), token.Lent, false
		grant.trusted = !token.Lent && (grant.trusted || token.ForRequest)
		if grant.Expires.IsZero() || token.Expires.Before(grant.Expires) {
			grant.Expires = token.Expires
		}
	}
	return grant, nil
}

// VerifyPassword checks a key's name and secret, as SASL PLAIN brings them.
func (k *Keyring) VerifyPassword(ctx context.Context, namespace, keyName, password string) (Grant, error) {
	return k.authenticate(ctx, namespace, keyName, sas.HolderAudience, func(secret string) bool {
		return subtle.ConstantTimeCompare([]byte(secret), []byte(password)) == 1
	})
}

func (k *Keyring) authenticate(ctx context.Context, namespace, qualified, audience string, knows func(secret string) bool) (Grant, error) {
	name, home, _ := strings.Cut(qualified, "@")
	home = cmp.Or(strings.ToLower(home), namespace, names.DefaultNamespace)
	namespace = cmp.Or(namespace, home)

	var key *Key
	var secret Secret
	for state := k.directory.State(); ; state = k.directory.State() {
		if home == namespace {
			key, secret = findKey(state, home, name, audience, knows)
		}
		// Whoever holds the operator's key may act in any namespace. Its tokens may
		// not, since nothing that is signed says which namespace they were meant for.
		if key == nil && audience == sas.HolderAudience && namespaceTable.Get(state, namespace) != nil {
			if root, rootSecret := findKey(state, names.DefaultNamespace, name, audience, knows); root != nil && root.Operator {
				home, key, secret = names.DefaultNamespace, root, rootSecret
			}
		}
		if key != nil {
			break
		}
		if !k.directory.Refresh(ctx, state) {
			return Grant{}, fault.New(fault.Unauthorized,
				"wrong key: namespace %.70q has no key %.140q with that secret, or it has been revoked; ask for a new invite", namespace, name)
		}
	}
	now := time.Now()
	if !key.Expires.IsZero() && now.After(key.Expires) {
		return Grant{}, errKeyExpired(key)
	}
	k.mu.Lock()
	k.seen[key.recordKey(home)] = now
	k.mu.Unlock()
	return Grant{
		Namespace: namespace, KeyName: key.Name, Credential: credentialOf(key.recordKey(home), key, secret),
		Rights: key.Rights, Path: key.Path, Domains: key.Domains, Expires: key.Expires, KeyExpires: key.Expires, Operator: key.Operator,
		trusted: audience == sas.HolderAudience || key.LastingRules,
	}, nil
}

// findKey tries first the keys that lie on the way to the audience. Thousands of entities
// may each have an access rule of one name, and even of one secret.
func findKey(state *directory.State, namespace, name, audience string, knows func(string) bool) (found *Key, secret Secret) {
	try := func(key *Key) bool {
		if key != nil {
			if i := slices.IndexFunc(key.Secrets, func(s Secret) bool { return knows(s.Value) }); i >= 0 {
				found, secret = key, key.Secrets[i]
			}
		}
		return found != nil
	}
	prefix, segments := namePrefix(namespace, name), strings.SplitN(names.Fold(audience), "/", names.MaxDepth+1)
	for depth := range len(segments) + 1 {
		if try(keyTable.Get(state, prefix+strings.Join(segments[:depth], "/"))) {
			return found, secret
		}
	}
	for _, key := range keyTable.All(state, prefix) {
		if try(key) {
			break
		}
	}
	return found, secret
}

func errKeyExpired(key *Key) error {
	return fault.New(fault.Expired, "key %q expired at %s; ask for a new one", key.Name, key.Expires.UTC().Format(time.RFC3339))
}

// StoreLastSeen writes down when each key was last used. The node calls it now and
// then, so that a request costs no write.
func (k *Keyring) StoreLastSeen(ctx context.Context) error {
	k.mu.Lock()
	seen := k.seen
	k.seen = map[string]time.Time{}
	k.mu.Unlock()
	if len(seen) == 0 {
		return nil
	}
	return k.directory.Update(ctx, func(tx *directory.Tx) error {
		for record, when := range seen {
			if last := seenTable.Get(&tx.State, record); keyTable.Get(&tx.State, record) != nil && (last == nil || when.After(*last)) {
				seenTable.Put(tx, record, when.UTC())
			}
		}
		return nil
	})
}
