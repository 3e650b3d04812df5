// Package names makes paths and namespace names canonical, once, before they
// are authorised or looked up.
package names

import (
	"iter"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"example.com/halfway/internal/fault"
)

// Limits of a path. The length is that of Azure's entity paths.
const (
	MaxLength = 260
	MaxDepth  = 32
)

// Path is a place in a namespace's tree. The zero Path is the root. It keeps the
// spelling it was given, so compare with Equal and index maps by Key, not by ==.
type Path struct {
	text string
	key  string
}

// Parse reads an unescaped path. Slashes at either end are ignored.
func Parse(text string) (Path, error) {
	text = strings.Trim(text, "/")
	if text == "" {
		return Path{}, nil
	}
	if len(text) <= MaxLength*utf8.UTFMax {
		text = norm.NFC.String(text) // before it is measured, since that may lengthen it
	}
	if utf8.RuneCountInString(text) > MaxLength {
		return Path{}, fault.New(fault.Invalid, "the path is longer than %d characters; shorten it", MaxLength)
	}
	if !utf8.ValidString(text) {
		return Path{}, fault.New(fault.Invalid, "path %q is not valid UTF-8", text)
	}
	if strings.Count(text, "/") >= MaxDepth {
		return Path{}, fault.New(fault.Invalid, "path %q has more than %d segments; use fewer", text, MaxDepth)
	}
	for segment := range strings.SplitSeq(text, "/") {
		if problem := checkSegment(segment); problem != "" {
			return Path{}, fault.New(fault.Invalid, "path %q %s", text, problem)
		}
	}
	return Path{text, Fold(text)}, nil
}

// MustParse is Parse for paths that are known to be good. It panics on others.
func MustParse(text string) Path {
	p, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return p
}

// Fold returns the form in which names are compared.
func Fold(name string) string { return norm.NFC.String(strings.ToLower(name)) }

func checkSegment(segment string) (problem string) {
	switch {
	case segment == "":
		return "has an empty segment; remove the doubled slash"
	case segment == "." || segment == "..":
		return "has a dot segment; write the full path from the root"
	case segment[0] == '$':
		return "has a segment that starts with $, which is reserved; choose another name"
	case strings.TrimSpace(segment) != segment:
		return "has a space at the start or end of a segment; remove it"
	case strings.ContainsAny(segment, `\?#%*`):
		return `contains one of \ ? # % *, which names cannot; choose another name`
	case strings.ContainsFunc(segment, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "contains a character that does not print; remove it"
	}
	return ""
}

// String returns the path as it was spelled, with no slash at either end.
func (p Path) String() string { return p.text }

// Key is equal for all spellings of one path.
func (p Path) Key() string { return p.key }

// Escaped returns the path for use in a URL, with a leading slash.
func (p Path) Escaped() string { return (&url.URL{Path: "/" + p.text}).EscapedPath() }

// IsRoot reports whether p is the top of the tree.
func (p Path) IsRoot() bool { return p.key == "" }

// Equal reports whether p and q name the same place.
func (p Path) Equal(q Path) bool { return p.key == q.key }

// Covers reports whether q is p or lies beneath it.
func (p Path) Covers(q Path) bool {
	rest, ok := strings.CutPrefix(q.key, p.key)
	return ok && (p.key == "" || rest == "" || rest[0] == '/')
}

// Depth is the number of segments.
func (p Path) Depth() int {
	if p.IsRoot() {
		return 0
	}
	return strings.Count(p.key, "/") + 1
}

// Base returns the last segment.
func (p Path) Base() string { return p.text[strings.LastIndexByte(p.text, '/')+1:] }

// Parent returns p without its last segment. The root is its own parent.
func (p Path) Parent() Path { return p.Prefix(p.Depth() - 1) }

// Prefix returns the first depth segments of p.
func (p Path) Prefix(depth int) Path {
	return Path{firstSegments(p.text, depth), firstSegments(p.key, depth)}
}

// Lineage yields each prefix of p, from its first segment down to p itself.
func (p Path) Lineage() iter.Seq[Path] {
	return func(yield func(Path) bool) {
		for depth := range p.Depth() {
			if !yield(p.Prefix(depth + 1)) {
				return
			}
		}
	}
}

// Join returns the path of the given segments beneath p.
func (p Path) Join(segments ...string) (Path, error) {
	return Parse(p.text + "/" + strings.Join(segments, "/"))
}

func firstSegments(path string, depth int) string {
	if depth <= 0 {
		return ""
	}
	for i := range len(path) {
		if path[i] == '/' {
			if depth--; depth == 0 {
				return path[:i]
			}
		}
	}
	return path
}

// MarshalText implements encoding.TextMarshaler.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) (err error) {
	*p, err = Parse(string(text))
	return err
}
