package httplink

import (
	"net/http"
	"net/netip"
	"strings"
)

// The fields in which a target is told of its caller.
const (
	ForwardedFor    = "X-Forwarded-For"
	ForwardedProto  = "X-Forwarded-Proto"
	ForwardedHost   = "X-Forwarded-Host"
	ForwardedPrefix = "X-Forwarded-Prefix"
	ForwardedUser   = "X-Forwarded-User"
)

// Origin is how a caller reached an endpoint.
type Origin struct {
	Caller netip.Addr // not known for a consumer with an agent
	Scheme string
	Host   string
	Prefix string // what was removed from the path; escaped, with no final slash
}

// Vouch replaces whatever the caller claimed about itself.
func (o Origin) Vouch(header http.Header) {
	dropClaims(header)
	values := []string{o.Scheme, o.Host, o.Prefix, ""}
	header[ForwardedProto], header[ForwardedHost] = values[0:1:1], values[1:2:2]
	if o.Prefix != "" {
		header[ForwardedPrefix] = values[2:3:3]
	}
	if o.Caller.IsValid() {
		values[3] = o.Caller.WithZone("").String()
		header[ForwardedFor] = values[3:]
	}
}

// dropClaims reads an underscore as a hyphen, as CGI and its heirs do.
func dropClaims(header http.Header) {
	const family = "x-forwarded"
	for name := range header {
		plain := strings.ReplaceAll(name, "_", "-")
		if strings.EqualFold(plain[:min(len(plain), len(family))], family) || strings.EqualFold(plain, "forwarded") || strings.EqualFold(plain, "x-real-ip") {
			delete(header, name)
		}
	}
}

// Within reports whether a path, with any query, lies at or beneath prefix.
func Within(path, prefix string) bool {
	rest, found := strings.CutPrefix(path, prefix)
	return found && (rest == "" || rest[0] == '/' || rest[0] == '?' || rest[0] == '#')
}

// Outside returns the path by which a caller reaches one that a target has named in
// its answer to uri. A target that heeds ForwardedPrefix has added the prefix itself,
// unless uri shows that its own paths start that way.
func Outside(path, prefix, uri string) string {
	if Within(path, prefix) && !Within(uri, prefix) {
		return path
	}
	return prefix + path
}
