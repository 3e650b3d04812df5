package keys

import (
	"slices"
	"strings"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// Grant is what a verified credential allows. The zero Grant allows nothing.
type Grant struct {
	Namespace string
	KeyName   string
	// Credential names the secret that was used, and reveals nothing of it.
	Credential string
	Rights     Rights
	Path       names.Path // the key's
	Domains    []string
	Expires    time.Time // the earlier of the key's and the token's; zero is never
	// KeyExpires is the key's alone.
	KeyExpires time.Time
	// Operator is set for whoever holds the operator's key, and not for its tokens.
	Operator bool

	audience string // the token's path, folded
	lent     bool   // the bearer does not hold the key
	trusted  bool   // the bearer is taken to hold it; with neither, nobody knows
}

// Allow returns a fault.Forbidden error unless g has the rights on path. rest is
// what follows path in the address, such as "$DeadLetterQueue": a token may have
// been made for just that.
func (g Grant) Allow(rights Rights, path names.Path, rest ...string) error {
	switch {
	case g.Credential == "":
		return ErrNoToken()
	case !g.Rights.Has(rights):
		return fault.New(fault.Forbidden, "key %q lacks the %s right (it has %s); use a key that has it, or have it added with `halfway key update`",
			g.KeyName, g.Rights.lacking(rights), g.Rights)
	case !g.Path.Covers(path):
		return fault.New(fault.Forbidden, "key %q covers only the path /%s, not /%s; use a key for that path", g.KeyName, g.Path, path)
	case !g.audienceCovers(path, rest):
		return fault.New(fault.Forbidden, "the token covers only the path %q, not /%s; make a token for that path", "/"+g.audience, path)
	}
	return nil
}

// ErrNoToken is the refusal of a caller who brought no credential.
func ErrNoToken() error {
	return fault.New(fault.Unauthorized, "this needs a token in the Authorization header; make one with: halfway token PATH")
}

// Covers reports whether path is within g's reach, whatever the rights.
func (g Grant) Covers(path names.Path) bool {
	return g.Credential != "" && g.Path.Covers(path) && g.audienceCovers(path, nil)
}

// Touches reports whether g reaches path or something beneath it, whatever the rights.
func (g Grant) Touches(path names.Path) bool {
	overlaps := func(scope string) bool { return within(scope, path.Key()) || within(path.Key(), scope) }
	return g.Credential != "" && overlaps(g.Path.Key()) && overlaps(g.audience)
}

// within reports whether a folded address is scope, or lies beneath it.
func within(scope, address string) bool {
	tail, ok := strings.CutPrefix(address, scope)
	return ok && (scope == "" || tail == "" || tail[0] == '/')
}

func (g Grant) audienceCovers(path names.Path, rest []string) bool {
	if within(g.audience, path.Key()) {
		return true
	}
	suffix := names.Fold(strings.Join(rest, "/"))
	return within(g.audience, strings.TrimPrefix(path.Key()+"/"+suffix, "/")) && !slices.Contains(strings.Split(suffix, "/"), "..")
}

// AllowOperator returns a fault.Forbidden error unless g is the operator's.
func (g Grant) AllowOperator() error {
	if g.Credential == "" {
		return ErrNoToken()
	}
	if !g.Operator {
		return fault.New(fault.Forbidden, "only the operator's key may do this, not %q or a token; it is in the node's data folder", g.KeyName)
	}
	return nil
}

// AllowDomain returns a fault.Forbidden error unless g may serve the host name,
// or all those of a pattern such as *.example.com.
func (g Grant) AllowDomain(domain string) error {
	matches := func(allowed string) bool {
		suffix, wild := strings.CutPrefix(allowed, "*")
		return allowed == domain || wild && strings.HasSuffix(domain, suffix)
	}
	if g.Operator || slices.ContainsFunc(g.Domains, matches) {
		return nil
	}
	return fault.New(fault.Forbidden, "key %q may not use the domain %q; make a key with --domain", g.KeyName, domain)
}

// allowKey refuses a key that is wider than g in any way.
func (g Grant) allowKey(key *Key) error {
	if key.Operator {
		return g.AllowOperator()
	}
	if err := g.Allow(Manage|key.Rights, key.Path); err != nil {
		return err
	}
	if key.outlasts(g.Expires) {
		return fault.New(fault.Forbidden, "key %q would outlast your own access, which ends at %s; give it an earlier expiry",
			key.Name, g.Expires.UTC().Format(time.RFC3339))
	}
	for _, domain := range key.Domains {
		if err := g.AllowDomain(domain); err != nil {
			return err
		}
	}
	return nil
}

// outlasts reports whether k still works after end, of which zero is never.
func (k *Key) outlasts(end time.Time) bool {
	return !end.IsZero() && (k.Expires.IsZero() || k.Expires.After(end))
}
