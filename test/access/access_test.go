package access_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
)

// scope is how much a key must cover for an operation.
type scope int

const (
	beneathHome scope = iota
	anyPath
	wholeNamespace
	defaultNamespace
	operatorOnly
)

type operation struct {
	name   string
	rights keys.Rights
	scope  scope
	// hides is set if the refusal may be that of an absent name.
	hides bool
	// noToken is set if the secret itself is shown, so that a token's faults do not arise.
	noToken bool
	try     func(world, caller) outcome
}

type outcome struct {
	code fault.Code // empty for success
	text string     // all that the caller learns
}

func (o outcome) String() string { return fmt.Sprintf("%q %.400s", o.code, o.text) }

func (o outcome) refused() bool { return o.code != "" && fault.Refused(o.code) }

// admitted also holds of errors that only the entity itself can give.
func (o outcome) admitted() bool {
	return slices.Contains([]fault.Code{"", fault.LockLost, fault.SessionLockLost, fault.MessageNotFound, fault.NotAllowed}, o.code)
}

func operations() []operation {
	return slices.Concat(controlOperations(), relayOperations(), amqpOperations(), httpOperations())
}

// cast is the callers of the test.
type cast struct {
	atHome, atRoot    map[keys.Rights]caller
	operator, sibling caller
	tenant            caller
	invalid, outside  map[string]caller
}

func (w world) cast() cast {
	operator := w.node.Operator
	c := cast{atHome: map[keys.Rights]caller{}, atRoot: map[keys.Rights]caller{}, operator: w.holderOf(operator), tenant: w.holderOf(operator.Namespace("acme"))}
	expired, revoked := w.key("expired", keys.AllRights, "/", "--expires", "1s"), w.key("revoked", keys.AllRights, "/")
	operator.Run("key", "revoke", "revoked")
	for _, rights := range []keys.Rights{keys.Listen, keys.Send, keys.Publish, keys.Listen | keys.Send, keys.Listen | keys.Publish, keys.Manage} {
		c.atHome[rights] = w.key(fmt.Sprint("home", int(rights)), rights, home)
	}
	for _, rights := range []keys.Rights{keys.Listen | keys.Send, keys.Manage} {
		c.atRoot[rights] = w.key(fmt.Sprint("root", int(rights)), rights, "/")
	}
	c.sibling = w.key("sibling", keys.AllRights, "a/b")
	wrong, visitor, impostor := c.operator, c.tenant, c.tenant
	wrong.key.Secret, visitor.namespace, impostor.key.KeyName = "a guess", "default", keys.OperatorKeyName
	c.invalid = map[string]caller{
		"no key": {home: home}, "a wrong key": wrong, "an expired key": expired, "a revoked key": revoked,
		"an expired token": c.operator.withToken("", -time.Minute),
		"a tenant's key":   visitor, "a tenant's secret under the operator's name": impostor,
	}
	c.outside = map[string]caller{
		"a key for a/b": c.sibling, "a key for a/bcd": w.key("longer", keys.AllRights, "a/bcd"),
		"a key for a narrower path":          w.key("narrower", keys.AllRights, home+"/other"),
		"a sibling's token that claims more": c.sibling.withToken(home, time.Hour),
	}
	for _, audience := range []string{"a/b", home + "/other", "a/b/../bc", home + "/que"} {
		c.outside["a token for "+audience] = c.operator.withToken(audience, time.Hour)
	}
	testbed.Eventually(w, "the key expires", func() bool { return w.request(expired, "GET /$api/whoami", "").code == fault.Expired })
	return c
}

// strangers returns who must be refused an operation.
func (c cast) strangers(o operation) map[string]caller {
	all := map[string]caller{}
	add := func(name string, who caller) {
		if !o.noToken || who.audience == sas.HolderAudience || who.key.Secret == "" {
			all[name] = who
		}
	}
	for name, who := range c.invalid {
		add(name, who)
	}
	if o.scope != anyPath {
		for name, who := range c.outside {
			add(name, who)
		}
	}
	for rights, who := range c.atHome {
		if !rights.Has(o.rights) || o.scope >= wholeNamespace {
			add("a key for "+rights.String(), who)
		}
	}
	for rights, who := range c.atRoot {
		if !rights.Has(o.rights) || o.scope == operatorOnly {
			add("a key for "+rights.String()+" at the root", who)
		}
	}
	if o.scope >= defaultNamespace {
		add("a tenant at home", c.tenant)
	}
	if o.scope == operatorOnly {
		add("the operator's token", c.operator.withToken("", time.Hour))
	}
	return all
}

// entitled returns the caller with the least that an operation needs.
func (c cast) entitled(o operation) caller {
	switch {
	case o.scope == operatorOnly:
		return c.operator
	case o.scope >= wholeNamespace:
		return c.atRoot[o.rights]
	case o.rights == 0:
		return c.atHome[keys.Publish]
	}
	return c.atHome[o.rights]
}

func TestEveryOperationOnEveryFrontEnd(t *testing.T) {
	w := newWorld(t)
	w.populate()
	c, all := w.cast(), operations()
	before := w.state()

	for _, o := range all {
		for who, stranger := range c.strangers(o) {
			if got := o.try(w, stranger); !got.refused() && (!o.hides || got.code != fault.NotFound) {
				t.Errorf("%s with %s: %s", o.name, who, got)
			}
		}
		if o.scope != beneathHome {
			continue
		}
		// These may be refused as malformed, or taken for an absent name beneath a/b.
		for _, spelling := range []string{"A/BC", "a%2Fbc", "a/b%63", "a//bc", "a/b/../bc", "a/b/%2e%2E/bc", "a/b%2F..%2Fbc", `a/b/..%5Cbc`, "a/b/$x/../../bc"} {
			if got := o.try(w, c.sibling.at(spelling)); got.code == "" || strings.Contains(got.text, classified) {
				t.Errorf("%s as %s with a key for a/b: %s", o.name, spelling, got)
			}
		}
		if got := o.try(w, c.tenant); strings.Contains(got.text, classified) {
			t.Errorf("%s in another namespace: %s", o.name, got)
		}
	}
	if after := w.state(); after != before || w.reached.Load() > 0 {
		t.Errorf("strangers reached a target %d times, and changed\n%s\nto\n%s", w.reached.Load(), before, after)
	}

	for _, o := range all {
		if got := o.try(w, c.entitled(o)); !got.admitted() {
			t.Errorf("%s with the right key: %s", o.name, got)
		}
	}
	if w.reached.Load() == 0 {
		t.Error("the right keys reached no target")
	}
}

func TestAHiddenNameLooksAbsent(t *testing.T) {
	w := newWorld(t)
	w.populate()
	operator := w.holderOf(w.node.Operator)
	wrong := operator
	wrong.key.Secret = "a guess"
	strangers := map[string]caller{
		"no key": {}, "a wrong key": wrong, "a sibling's key": w.key("sibling", keys.AllRights, "a/b"), "a sibling's token": operator.withToken("a/b", time.Hour),
	}
	varying := regexp.MustCompile(`[0-9a-f-]{36}|\d{4}-\d\d-\d\dT[\d:.]+Z?`)
	learn := func(o operation, who caller, name string) string {
		got := o.try(w, who.at(name))
		return string(got.code) + " " + varying.ReplaceAllString(strings.ReplaceAll(got.text, name, "@"), "")
	}
	for _, o := range slices.Concat(operations(), probes()) {
		for name, who := range strangers {
			if o.scope != beneathHome || o.noToken && who.audience != sas.HolderAudience || strings.Contains(o.name, "site.example") {
				continue
			}
			// In capitals, so that an answer in the name's own spelling shows.
			if hidden, absent := learn(o, who, "A/BC"), learn(o, who, "A/XY"); hidden != absent {
				t.Errorf("%s with %s:\nhidden: %s\nabsent: %s", o.name, name, hidden, absent)
			}
		}
	}
}
