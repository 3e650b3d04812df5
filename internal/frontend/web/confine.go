package web

import (
	"net/http"
	"strings"

	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/wire"
)

// confine keeps a response to uri from acting on the node, or on the other endpoints
// of its origin. prefix is "" on an endpoint's own domain.
func confine(header http.Header, prefix, uri string) {
	delete(header, wire.ErrorHeader)
	delete(header, "Alt-Svc") // it names the target's ports
	if prefix == "" {
		return
	}
	for _, name := range [...]string{"Strict-Transport-Security", "Clear-Site-Data", "Nel", "Report-To"} {
		delete(header, name)
	}
	if header["Service-Worker-Allowed"] != nil {
		header["Service-Worker-Allowed"] = []string{prefix + "/"}
	}
	for i, cookie := range header["Set-Cookie"] {
		header["Set-Cookie"][i] = confineCookie(cookie, prefix, uri)
	}
}

// confineCookie moves a cookie's path beneath prefix, and takes away its domain. One
// without a path gets the folder of the page, which addSlash keeps beneath prefix.
func confineCookie(cookie, prefix, uri string) string {
	parts := strings.Split(cookie, ";")
	kept := parts[:1]
	prefix = strings.ReplaceAll(prefix, ";", "%3B")
	for _, attribute := range parts[1:] {
		name, value, _ := strings.Cut(attribute, "=")
		switch name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value); {
		case name == "domain":
		case name == "path" && value == "/":
			kept = append(kept, " Path="+prefix)
		case name == "path" && strings.HasPrefix(value, "/"):
			kept = append(kept, " Path="+httplink.Outside(value, prefix, uri))
		default:
			kept = append(kept, attribute)
		}
	}
	return strings.Join(kept, ";")
}
