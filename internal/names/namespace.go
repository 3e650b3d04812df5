package names

import (
	"strings"

	"example.com/halfway/internal/fault"
)

// DefaultNamespace is the namespace of the bare host.
const DefaultNamespace = "default"

const maxLabel = 63

// ParseNamespace returns a namespace's canonical name. It must be a DNS label,
// because it is put in front of the node's host name.
func ParseNamespace(name string) (string, error) {
	label := strings.ToLower(name)
	foreign := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' }
	if label == "" || len(label) > maxLabel || strings.ContainsFunc(label, foreign) || strings.Trim(label, "-") != label {
		return "", fault.New(fault.Invalid,
			"namespace %.80q is not a DNS label; use up to %d letters, digits and inner hyphens", name, maxLabel)
	}
	return label, nil
}

// ParseDomain returns a host name in the form in which it is compared.
func ParseDomain(name string) (string, error) {
	const maxDomain = 253
	domain := strings.TrimSuffix(strings.ToLower(name), ".")
	for label := range strings.SplitSeq(domain, ".") {
		if _, err := ParseNamespace(label); err != nil || len(domain) > maxDomain {
			return "", fault.New(fault.Invalid, "%.260q is not a host name; write it like app.example.com, with no scheme or port", name)
		}
	}
	return domain, nil
}
