package keys

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed/assert"
)

func TestLimitsOfKeysAndNamespaces(t *testing.T) { synctest.Test(t, testLimits) }

func testLimits(t *testing.T) {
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

	// While the directory is held up, both come to be in one commit.
	held, results := make(chan struct{}), make(chan error, 3)
	go func() { results <- ring.directory.Update(ctx, func(*directory.Tx) error { <-held; return nil }) }()
	for _, name := range []string{"last", "more"} {
		synctest.Wait()
		go func() {
			_, _, err := ring.CreateNamespace(ctx, operator, Namespace{Name: name}) // with a key of its own
			results <- err
		}()
	}
	synctest.Wait()
	close(held)
	expect(errors.Join(<-results, <-results, <-results), fault.Quota)
	if len(ring.Namespaces()) != MaxNamespaces || ring.Namespace("last") == nil {
		t.Errorf("there are %d namespaces", len(ring.Namespaces()))
	}

	for size, want := range map[int]error{256: nil, 257: fault.Invalid} {
		expect(ring.SetEntityRules(ctx, "last", names.MustParse("q"), []Rule{{Name: "r", Rights: Send, Secondary: strings.Repeat("x", size)}}, time.Time{}), want)
	}
	expect(ring.Bootstrap(ctx, strings.Repeat("x", 15)), fault.Invalid)
	expect(ring.Bootstrap(ctx, strings.Repeat("x", 16)), nil)
}

func TestATokenFindsItsOwnAmongRulesOfOneName(t *testing.T) {
	ring := New(directorytest.New(t))
	assert.OK(t, ring.Bootstrap(t.Context(), ""))
	for i := range 100 {
		rules := []Rule{{Name: "send", Rights: Send, Primary: "the same for all"}}
		assert.OK(t, ring.SetEntityRules(t.Context(), names.DefaultNamespace, names.MustParse(fmt.Sprint("shop/q", i)), rules, time.Time{}))
	}
	token := sas.Sign("sb://node/Shop/Q99/messages", "send", "the same for all", time.Now().Add(time.Hour))
	assert.OK(t, assert.Must(ring.Verify(t.Context(), "", token))(t).Allow(Send, names.MustParse("shop/q99"), "messages"))
}
