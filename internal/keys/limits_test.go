package keys

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

func TestLimitsOfKeysAndNamespaces(t *testing.T) {
	ring, ctx := New(directorytest.New(t)), t.Context()
	expect := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	expect(ring.Bootstrap(ctx, ""), nil)
	operator, err := ring.VerifyPassword(ctx, "", OperatorKeyName, ring.Own(OperatorKeyName).Secrets[0].Value)
	expect(err, nil)
	// With the operator's key and the default namespace, this leaves room for one more of each.
	expect(ring.directory.Update(ctx, func(tx *directory.Tx) error {
		for i := range MaxKeys - 2 {
			keyTable.Put(tx, namePrefix(names.DefaultNamespace, fmt.Sprint(i)), Key{Rights: Send})
		}
		for i := range MaxNamespaces - 2 {
			namespaceTable.Put(tx, fmt.Sprint(i), Namespace{})
		}
		return nil
	}), nil)
	create := func(name string, domains int) error {
		_, err := ring.Create(ctx, operator, Key{Name: name, Rights: Send, Domains: slices.Repeat([]string{"a.example"}, domains)})
		return err
	}
	expect(create("last", MaxDomains+1), fault.Invalid)
	expect(create("last", MaxDomains), nil)
	expect(create("more", 0), fault.Quota)
	_, _, err = ring.CreateNamespace(ctx, operator, Namespace{Name: "last"}) // with a key of its own
	expect(err, nil)
	_, _, err = ring.CreateNamespace(ctx, operator, Namespace{Name: "more"})
	expect(err, fault.Quota)
}
