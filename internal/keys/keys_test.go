package keys_test

import (
	"errors"
	"testing"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
)

const rootSecret = "the-operator's-own-secret"

type fixture struct {
	*testing.T
	ring     *keys.Keyring
	operator keys.Grant
}

func newFixture(t *testing.T) fixture {
	f := fixture{T: t, ring: keys.New(directorytest.New(t))}
	f.expect(f.ring.Bootstrap(t.Context(), rootSecret), nil)
	f.operator = f.login(keys.OperatorKeyName, rootSecret)
	return f
}

func (f fixture) expect(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got %v, want %v", err, want)
	}
}

func (f fixture) login(name, secret string) keys.Grant {
	f.Helper()
	grant, err := f.ring.VerifyPassword(f.Context(), "", name, secret)
	f.expect(err, nil)
	return grant
}

func (f fixture) create(spec keys.Key) (keys.Grant, string) {
	f.Helper()
	key, err := f.ring.Create(f.Context(), f.operator, spec)
	f.expect(err, nil)
	return f.login(key.Name, key.Secrets[0].Value), key.Secrets[0].Value
}

func (f fixture) verify(namespace, path, name, secret string, life time.Duration) (keys.Grant, error) {
	return f.ring.Verify(f.Context(), namespace, sas.Sign("sb://host/"+path, name, secret, time.Now().Add(life)))
}

func (f fixture) watch(grant keys.Grant) <-chan error {
	ended := make(chan error, 1)
	f.Cleanup(f.ring.Watch(grant, func(err error) { ended <- err }))
	return ended
}

func TestTokenIsNoWiderThanItsKeyOrItsAudience(t *testing.T) {
	f := newFixture(t)
	_, secret := f.create(keys.Key{Name: "k", Rights: keys.Send, Path: names.MustParse("a/b")})
	for _, c := range []struct {
		audience string
		rights   keys.Rights
		path     string
		rest     []string
		want     error
	}{
		{"", keys.Send, "A/B/c", nil, nil},
		{"", keys.Listen, "a/b", nil, fault.Forbidden},
		{"", keys.Send, "a/bc", nil, fault.Forbidden},
		{"", keys.Send, "a", []string{"b"}, fault.Forbidden},
		{"a/b/c", keys.Send, "a/b/cd", nil, fault.Forbidden},
		{"a/b/$deadletterqueue", keys.Send, "a/b", []string{"$DeadLetterQueue", "messages"}, nil},
		{"a/b/$deadletterqueue", keys.Send, "a/b", nil, fault.Forbidden},
		{"a/b/open", keys.Send, "a/b", []string{"open", "..", "closed"}, fault.Forbidden},
	} {
		grant, err := f.verify("", c.audience, "K", secret, time.Hour)
		f.expect(err, nil)
		if err := grant.Allow(c.rights, names.MustParse(c.path), c.rest...); !errors.Is(err, c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	_, err := f.verify("", "", "k", "another secret", time.Hour)
	f.expect(err, fault.Unauthorized)
	_, err = f.verify("", "", "k", secret, -time.Minute)
	f.expect(err, fault.Expired)
	f.expect(keys.Grant{}.Allow(0, names.Path{}), fault.Unauthorized)
}

func TestNoKeyMakesOrOpensAWiderOne(t *testing.T) {
	f := newFixture(t)
	team, soon := names.MustParse("team"), time.Now().Add(time.Hour)
	manager, _ := f.create(keys.Key{Name: "manager", Rights: keys.Manage, Path: team, Expires: soon, Domains: []string{"*.team.example"}})
	for name, spec := range map[string]keys.Key{
		"path":   {Rights: keys.Send},
		"right":  {Rights: keys.Publish, Path: team},
		"expiry": {Rights: keys.Send, Path: team, Expires: soon.Add(time.Second)},
		"domain": {Rights: keys.Send, Path: team, Expires: soon, Domains: []string{"*.example"}},
	} {
		spec.Name = name
		_, err := f.ring.Create(t.Context(), manager, spec)
		f.expect(err, fault.Forbidden)
		f.create(spec)
		_, revealed := f.ring.Reveal(t.Context(), manager, name)
		_, rotated := f.ring.Rotate(t.Context(), manager, name)
		if revoked := f.ring.Revoke(t.Context(), manager, name); revealed == nil || rotated == nil || revoked == nil {
			t.Errorf("a key of wider %s: %v, %v, %v", name, revealed, rotated, revoked)
		}
	}
	key, err := f.ring.Create(t.Context(), manager, keys.Key{Name: "ok", Rights: keys.Listen, Path: team, Operator: true, Domains: []string{"a.team.example"}})
	if err != nil || !key.Expires.Equal(soon) || key.Operator {
		t.Fatalf("%+v, %v", key, err)
	}
	wide, _ := f.create(keys.Key{Name: "wide", Rights: keys.AllRights})
	_, err = f.ring.Reveal(t.Context(), wide, keys.OperatorKeyName)
	f.expect(err, fault.Forbidden)
	f.expect(f.ring.Revoke(t.Context(), f.operator, keys.OperatorKeyName), fault.NotAllowed)
}

func TestRotationAndRevocationEndWhatTheyShould(t *testing.T) {
	f := newFixture(t)
	old, oldSecret := f.create(keys.Key{Name: "k", Rights: keys.Send})
	key, err := f.ring.Rotate(t.Context(), f.operator, "k")
	f.expect(err, nil)
	f.login("k", oldSecret)
	current := f.login("k", key.Secrets[0].Value)
	oldEnded, currentEnded := f.watch(old), f.watch(current)
	_, err = f.ring.Rotate(t.Context(), f.operator, "k")
	f.expect(err, fault.Conflict)

	_, err = f.ring.FinishRotation(t.Context(), f.operator, "k")
	f.expect(err, nil)
	f.expect(<-oldEnded, fault.Unauthorized)
	f.expect(f.ring.Check(t.Context(), current.Credential), nil)

	f.expect(f.ring.Revoke(t.Context(), f.operator, "k"), nil)
	f.expect(<-currentEnded, fault.Unauthorized)
	f.create(keys.Key{Name: "k", Rights: keys.Send})
	f.expect(<-f.watch(current), fault.Unauthorized)

	brief := f.operator
	brief.Expires = time.Now().Add(10 * time.Millisecond)
	f.expect(<-f.watch(brief), fault.Expired)
}

func TestNamespacesAreApart(t *testing.T) {
	f := newFixture(t)
	_, first, err := f.ring.CreateNamespace(t.Context(), f.operator, keys.Namespace{Name: "Acme"})
	f.expect(err, nil)
	secret := first.Secrets[0].Value
	tenant := f.login(first.Name+"@acme", secret)
	if tenant.Namespace != "acme" || tenant.Operator {
		t.Fatalf("%+v", tenant)
	}
	_, err = f.verify("acme", "", first.Name, secret, time.Hour)
	f.expect(err, nil)
	_, err = f.verify("default", sas.HolderAudience, first.Name+"@acme", secret, time.Hour)
	f.expect(err, fault.Unauthorized)
	_, _, err = f.ring.CreateNamespace(t.Context(), tenant, keys.Namespace{Name: "other"})
	f.expect(err, fault.Forbidden)

	// The operator's key reaches a tenant. A token that it signed for someone does not.
	_, err = f.verify("acme", "", keys.OperatorKeyName, rootSecret, time.Hour)
	f.expect(err, fault.Unauthorized)
	visiting, err := f.verify("acme", sas.HolderAudience, keys.OperatorKeyName, rootSecret, time.Hour)
	f.expect(err, nil)

	ended := []<-chan error{f.watch(tenant), f.watch(visiting)}
	f.expect(f.ring.DeleteNamespace(t.Context(), f.operator, "acme", func(*directory.Tx, string) {}), nil)
	f.expect(<-ended[0], fault.Unauthorized)
	f.expect(<-ended[1], fault.Unauthorized)
}

func TestEntityRulesMayShareAName(t *testing.T) {
	f := newFixture(t)
	set := func(entity string, rules ...keys.Rule) {
		f.expect(f.ring.SetEntityRules(t.Context(), names.DefaultNamespace, names.MustParse(entity), rules, time.Time{}), nil)
	}
	set("a", keys.Rule{Name: "send", Rights: keys.Send, Primary: "first"})
	set("b", keys.Rule{Name: "send", Rights: keys.Send, Primary: "second"})
	grant := f.login("send", "second")
	f.expect(grant.Allow(keys.Send, names.MustParse("b")), nil)
	f.expect(grant.Allow(keys.Send, names.MustParse("a")), fault.Forbidden)
	set("b", f.ring.RulesFor(f.operator, names.MustParse("b"))...)
	f.expect(f.ring.Check(t.Context(), grant.Credential), nil)
	set("b")
	f.expect(f.ring.Check(t.Context(), grant.Credential), fault.Unauthorized)
}
