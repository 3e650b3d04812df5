package gate

import (
	"context"
	"net/url"
	"strings"

	"example.com/halfway/internal/names"
	"example.com/halfway/registry"
)

// Address is a URL's path, divided at its leaf.
type Address struct {
	// Leaf is the name that the request lies at or beneath, or nil.
	Leaf *registry.Leaf
	// Path is the leaf's. Without a leaf it is as much of the URL as makes a path,
	// which ends before any segment that starts with $.
	Path names.Path
	// Rest is the unescaped segments after Path, less a trailing empty one.
	Rest []string
	// RawRest is what follows Path exactly as it was sent: empty, or from a slash on.
	RawRest string
}

// Aim sets the call's Address. A leaf that the caller may not see is left out, so
// that no front end can answer for it otherwise than for an absent name.
func (g *Gate) Aim(ctx context.Context, call *Call, escaped string) {
	call.Address = g.Locate(ctx, call.Namespace, escaped)
	if leaf := call.Leaf; leaf != nil && !leaf.Listed && !leaf.Public && !call.Grant.Touches(leaf.Path) {
		call.Address = g.Locate(ctx, noNamespace, escaped)
	}
}

// Locate divides an escaped URL path.
func (g *Gate) Locate(ctx context.Context, namespace, escaped string) Address {
	// Some of Azure's clients escape the slashes within an entity's name.
	var ends []int // where each leading segment that is a good name ends
	var a Address
	for start := 1; start < len(escaped) && len(ends) < names.MaxDepth; {
		end, next := segmentEnd(escaped, start)
		text, _ := url.PathUnescape(escaped[:end]) // net/http has checked the escapes
		path, err := names.Parse(text)
		if err != nil || path.Depth() != len(ends)+1 {
			break
		}
		a.Path, ends, start = path, append(ends, end), next
		if a.Leaf = g.Tree.Find(namespace, path); a.Leaf != nil {
			break
		}
	}
	if a.Leaf == nil {
		a.Leaf = g.Tree.Lookup(ctx, namespace, a.Path)
	}
	if a.Leaf != nil {
		a.Path = a.Leaf.Path
	}
	if a.RawRest = escaped; !a.Path.IsRoot() {
		a.RawRest = escaped[ends[a.Path.Depth()-1]:]
	}
	if strings.HasPrefix(a.RawRest, "%") {
		a.RawRest = "/" + a.RawRest[len("%2F"):]
	}
	if rest := strings.TrimSuffix(strings.TrimPrefix(a.RawRest, "/"), "/"); rest != "" {
		for segment := range strings.SplitSeq(rest, "/") {
			segment, _ = url.PathUnescape(segment)
			a.Rest = append(a.Rest, segment)
		}
	}
	return a
}

// segmentEnd finds the next slash, plain or escaped, and what follows it.
func segmentEnd(escaped string, start int) (end, next int) {
	for i := start; i < len(escaped); i++ {
		if escaped[i] == '/' {
			return i, i + 1
		}
		if escaped[i] == '%' && i+3 <= len(escaped) && strings.EqualFold(escaped[i:i+3], "%2F") {
			return i, i + 3
		}
	}
	return len(escaped), len(escaped)
}
