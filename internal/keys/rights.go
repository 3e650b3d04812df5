package keys

import (
	"slices"
	"strings"

	"example.com/halfway/internal/fault"
)

// Rights is a set of things that a key may do. It is stored and sent by name.
type Rights uint8

// The rights. Manage includes Listen and Send.
const (
	Listen Rights = 1 << iota
	Send
	Manage
	Publish // may open an endpoint to callers without a key

	AllRights = Listen | Send | Manage | Publish
)

func rightNames() []string { return []string{"listen", "send", "manage", "publish"} }

// ParseRights reads a comma-separated list.
func ParseRights(text string) (Rights, error) {
	var rights Rights
	for name := range strings.SplitSeq(text, ",") {
		i := slices.Index(rightNames(), strings.ToLower(strings.TrimSpace(name)))
		if i < 0 {
			return 0, fault.New(fault.Invalid, "%.40q is not a right; choose from listen, send, manage and publish", name)
		}
		rights |= 1 << i
	}
	return rights, nil
}

// Has reports whether r includes every right in wanted.
func (r Rights) Has(wanted Rights) bool { return r.lacking(wanted) == 0 }

// lacking returns the fewest rights that r needs to have all those wanted.
func (r Rights) lacking(wanted Rights) Rights {
	if (r|wanted)&Manage != 0 {
		r |= Listen | Send
	}
	return wanted &^ r
}

func (r Rights) String() string {
	var held []string
	for i, name := range rightNames() {
		if r&(1<<i) != 0 {
			held = append(held, name)
		}
	}
	return strings.Join(held, ",")
}

// MarshalText implements encoding.TextMarshaler.
func (r Rights) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rights) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRights(string(text))
	return err
}
