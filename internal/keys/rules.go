package keys

import (
	"context"
	"slices"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// MaxEntityRules is Azure's limit of access rules on one entity.
const MaxEntityRules = 12

// ruleTable lists the names of each entity's rules, at NAMESPACE/PATH.
const ruleTable directory.Table[[]string] = "rules/"

// Rule is a key that belongs to one entity and goes with it, as in Azure.
type Rule struct {
	Name               string
	Rights             Rights
	Primary, Secondary string // made up if empty
	Created            time.Time
}

func (r Rule) sameAs(other Rule) bool {
	r.Created = other.Created
	return r == other
}

func ruleKeys(state *directory.State, namespace string, entity names.Path) []*Key {
	var rules []*Key
	if listed := ruleTable.Get(state, namespace+"/"+entity.Key()); listed != nil {
		for _, name := range *listed {
			rules = append(rules, keyTable.Get(state, namePrefix(namespace, name)+entity.Key()))
		}
	}
	return rules
}

// rulesEnd bounds the access rules that g may make or read. Azure's admin clients
// hold the key but show only tokens of a few minutes, so for them it is the key's end.
func (g Grant) rulesEnd() time.Time {
	if g.trusted {
		return g.KeyExpires
	}
	return g.Expires
}

// RulesFor returns an entity's access rules to a caller who may manage it. A rule
// that would outlast the caller comes without its secrets.
func (k *Keyring) RulesFor(by Grant, entity names.Path) []Rule {
	var rules []Rule
	for _, key := range ruleKeys(k.directory.State(), by.Namespace, entity) {
		rule := Rule{Name: key.Name, Rights: key.Rights, Created: key.Created}
		if !key.outlasts(by.rulesEnd()) {
			rule.Primary, rule.Secondary = key.Secrets[0].Value, key.Secrets[1].Value
		}
		rules = append(rules, rule)
	}
	return rules
}

// SetRulesFor is SetEntityRules for a caller who may manage the entity.
func (k *Keyring) SetRulesFor(ctx context.Context, by Grant, entity names.Path, rules []Rule) error {
	// It may be an admin client that means its rule to last, so the rule is refused and not cut short.
	if !by.lent && !by.rulesEnd().Equal(by.KeyExpires) {
		shown := k.RulesFor(by, entity)
		for _, rule := range rules {
			if !slices.ContainsFunc(shown, rule.sameAs) {
				return fault.New(fault.Forbidden, "the access rule %.140q would outlast your token; make a key with `halfway key create --path`, "+
					"or if this key's tokens are never handed on, run: halfway key update %s --lasting-rules", rule.Name, by.KeyName)
			}
		}
	}
	return k.SetEntityRules(ctx, by.Namespace, entity, rules, by.rulesEnd())
}

// SetEntityRules replaces an entity's access rules.
// New secrets expire at notAfter, unless that is zero. What a removed secret
// or right had open is ended.
func (k *Keyring) SetEntityRules(ctx context.Context, namespace string, entity names.Path, rules []Rule, notAfter time.Time) error {
	if len(rules) > MaxEntityRules {
		return fault.New(fault.Invalid, "an entity may have at most %d access rules; use keys with a path for more", MaxEntityRules)
	}
	if slices.ContainsFunc(rules, func(r Rule) bool { return max(len(r.Primary), len(r.Secondary)) > MaxRuleSecret }) {
		return fault.New(fault.Invalid, "an access rule's key may have at most %d bytes; leave it out to have one made", MaxRuleSecret)
	}
	if entity.IsRoot() {
		return fault.New(fault.Invalid, "access rules belong to an entity; make a key for the whole namespace")
	}
	return k.directory.Update(ctx, func(tx *directory.Tx) error {
		previous := ruleKeys(&tx.State, namespace, entity)
		for _, key := range previous {
			keyTable.Delete(tx, key.recordKey(namespace))
			seenTable.Delete(tx, key.recordKey(namespace))
		}
		ruleTable.Delete(tx, namespace+"/"+entity.Key())
		var listed []string
		for _, rule := range rules {
			key := newKey(Key{Name: rule.Name, Rights: rule.Rights &^ Publish, Path: entity, Expires: notAfter})
			key.Rule, key.Secrets = true, []Secret{newSecret(rule.Primary), newSecret(rule.Secondary)}
			if i := slices.IndexFunc(previous, func(old *Key) bool { return old.Name == key.Name && old.Rights == key.Rights }); i >= 0 {
				// A rule that was shown without its secrets comes back without them.
				if key.inherit(previous[i]); rule.Primary+rule.Secondary == "" && previous[i].outlasts(notAfter) {
					key = *previous[i]
				}
			}
			if err := addKey(tx, namespace, key); err != nil {
				return err
			}
			listed = append(listed, rule.Name)
		}
		if len(listed) > 0 {
			ruleTable.Put(tx, namespace+"/"+entity.Key(), listed)
		}
		return nil
	})
}

// inherit keeps the identity of the secrets that have not changed, so that the
// connections which use them stay open.
func (k *Key) inherit(old *Key) {
	k.Created = old.Created
	for i, secret := range k.Secrets {
		if j := slices.IndexFunc(old.Secrets, func(s Secret) bool { return s.Value == secret.Value }); j >= 0 {
			k.Secrets[i] = old.Secrets[j]
		}
	}
	if slices.Equal(k.Secrets, old.Secrets) {
		k.Expires = old.Expires
	}
}
