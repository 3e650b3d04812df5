package httptarget

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"example.com/halfway/internal/httplink"
)

// relocate makes a Location that points into the target lead there for the caller too.
func (t *Target) relocate(location string, request *httplink.Request) string {
	header := request.Header
	prefix, origin, path := header.Get(httplink.ForwardedPrefix), "", location
	to, err := url.Parse(location)
	switch {
	case err != nil:
		return location
	case to.Host == "" && to.Scheme == "" && strings.HasPrefix(location, "/") && !strings.HasPrefix(location, "//"):
	case to.User == nil && (to.Scheme == "http" || to.Scheme == "https" || to.Scheme == "") && to.Host != "" && t.answersTo(to, request):
		origin = header.Get(httplink.ForwardedProto) + "://" + header.Get(httplink.ForwardedHost)
		_, path, _ = strings.Cut(location, "//")
		if start := strings.IndexAny(path, "/?#"); start < 0 {
			path = "/"
		} else {
			path = "/" + strings.TrimPrefix(path[start:], "/")
		}
	default:
		return location
	}
	if prefix != "" {
		path = httplink.Outside(path, prefix, request.URI)
	}
	return origin + path
}

// answersTo reports whether a URL has the target's address, or the Host that it was sent.
func (t *Target) answersTo(to *url.URL, request *httplink.Request) bool {
	if strings.EqualFold(to.Host, t.hostFor(request)) {
		return true
	}
	host, port, _ := net.SplitHostPort(t.At.Address)
	usual := "80"
	if to.Scheme == "https" {
		usual = "443"
	}
	return cmp.Or(to.Port(), usual) == port && (strings.EqualFold(to.Hostname(), host) || isLocal(host) && isLocal(to.Hostname()))
}

func isLocal(host string) bool {
	ip := net.ParseIP(host)
	return strings.EqualFold(host, "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}
