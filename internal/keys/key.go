// Package keys decides who may do what: namespaces, their shared-access keys, and
// the grants that tokens carry.
package keys

import (
	"crypto/rand"
	"encoding/base64"
	"strings"
	"time"
	"unicode"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// OperatorKeyName is the name of the key that has every right, and of the first
// key of each namespace.
const OperatorKeyName = "RootManageSharedAccessKey"

// Limits on keys.
const (
	MaxKeys           = 10_000 // in one namespace
	MaxKeyName        = 128    // bytes
	MaxDomains        = 32
	MinOperatorSecret = 16
	MaxRuleSecret     = 256 // every node keeps every key in memory
)

// Records are at NAMESPACE/NAME/, followed by the entity's path for an access
// rule, since rules on different entities may share a name.
const (
	keyTable  directory.Table[Key]       = "key/"
	seenTable directory.Table[time.Time] = "seen/"
)

// Key is a shared-access key.
type Key struct {
	Name    string     `json:"name"`
	Rights  Rights     `json:"rights"`
	Path    names.Path `json:"path"`
	Domains []string   `json:"domains,omitempty"`
	Expires time.Time  `json:"expires,omitzero"`
	Created time.Time  `json:"created,omitzero"`
	// Version counts rotations, from 1.
	Version int `json:"version,omitempty"`
	// Edition counts the updates that changed what the key may do.
	Edition int `json:"edition,omitempty"`
	// LastingRules lets the bearer of any token but a lent one count as the key's holder for access rules.
	LastingRules bool `json:"lastingRules,omitempty"`
	// Secrets has the current one first, and the one before it during a rotation.
	Secrets  []Secret `json:"secrets,omitempty"`
	Operator bool     `json:"operator,omitempty"`
	// Rule marks an access rule of the entity at Path.
	Rule bool `json:"rule,omitempty"`
}

// Secret is one of a key's secrets. ID is not secret.
type Secret struct {
	ID    string `json:"id"`
	Value string `json:"value"`
}

// newSecret takes value as the secret, or makes one if it is empty.
func newSecret(value string) Secret {
	if value == "" {
		var random [32]byte
		_, _ = rand.Read(random[:]) // never fails
		value = base64.StdEncoding.EncodeToString(random[:])
	}
	return Secret{ID: rand.Text(), Value: value}
}

// QualifiedName is the key's name as clients present it. It names the namespace,
// so that a tenant needs no host name of its own.
func QualifiedName(namespace, keyName string) string {
	if namespace == names.DefaultNamespace {
		return keyName
	}
	return keyName + "@" + namespace
}

func namePrefix(namespace, keyName string) string {
	return namespace + "/" + names.Fold(keyName) + "/"
}

func (k *Key) recordKey(namespace string) string {
	if k.Rule {
		return namePrefix(namespace, k.Name) + k.Path.Key()
	}
	return namePrefix(namespace, k.Name)
}

func (k *Key) validate() error {
	foreign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	}
	switch {
	case k.Name == "" || len(k.Name) > MaxKeyName || strings.ContainsFunc(k.Name, foreign):
		return fault.New(fault.Invalid, "%.140q cannot name a key; use letters, digits, dots, hyphens and underscores, up to %d bytes", k.Name, MaxKeyName)
	case k.Rights == 0:
		return fault.New(fault.Invalid, "key %q has no rights; choose from listen, send, manage and publish", k.Name)
	case len(k.Domains) > MaxDomains:
		return fault.New(fault.Invalid, "a key may have at most %d domains; use a pattern such as *.example.com", MaxDomains)
	}
	for _, domain := range k.Domains {
		if _, err := names.ParseDomain(strings.TrimPrefix(domain, "*.")); err != nil {
			return err
		}
	}
	return nil
}
