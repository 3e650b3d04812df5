// Package assert has the checks that tests of many packages share. It imports
// nothing of Halfway's, so any package's tests can use it.
package assert

import (
	"fmt"
	"strings"

	"github.com/google/go-cmp/cmp"
)

// Stopper is the part of testing.TB that ends a test. Benchmarks have it too.
type Stopper interface {
	Helper()
	Fatalf(format string, args ...any)
}

// T is the part that fails a test and lets it go on.
type T interface {
	Helper()
	Errorf(format string, args ...any)
}

// OK ends the test if err is not nil.
func OK(t Stopper, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must is OK for a call that also returns a value: Must(os.Open(name))(t).
func Must[Value any](value Value, err error) func(Stopper) Value {
	return func(t Stopper) Value {
		t.Helper()
		OK(t, err)
		return value
	}
}

// Equal compares with ==.
func Equal[Value comparable](t T, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Same compares in depth.
func Same[Value any](t T, what string, got, want Value) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// Contains checks that text has each of the parts.
func Contains(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}
