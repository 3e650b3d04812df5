package servicebus

import (
	"net/url"
	"strings"

	"example.com/halfway/internal/names"
)

const (
	managementNode = "$management"
	tokenNode      = "$cbs"
)

// Address is what a link or a token names.
type Address struct {
	// Path ends before the first segment that starts with $.
	Path names.Path
	// Rest is the segments from that one on, folded, less a last $management.
	Rest       string
	Management bool
}

// ParseAddress reads a path, or a URL of any scheme and host.
func ParseAddress(text string) (a Address, err error) {
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		_, text, _ = strings.Cut(rest, "/")
	}
	if unescaped, err := url.PathUnescape(text); err == nil {
		text = unescaped
	}
	path, rest, found := strings.Cut("/"+strings.Trim(text, "/"), "/$")
	if found {
		rest, a.Management = strings.CutSuffix("/$"+names.Fold(rest), "/"+managementNode)
		a.Rest = strings.TrimPrefix(rest, "/")
	}
	a.Path, err = names.Parse(path)
	return a, err
}

// suffix is all that follows the path.
func (a Address) suffix() string {
	if a.Management {
		return strings.TrimPrefix(a.Rest+"/"+managementNode, "/")
	}
	return a.Rest
}

// key is equal for all spellings of one address.
func (a Address) key() string { return strings.Trim(a.Path.Key()+"/"+a.suffix(), "/") }
