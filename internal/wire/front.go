package wire

import (
	"net"
	"net/netip"
	"slices"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// The purposes of streams that carry more than plain bytes.
const (
	PurposeDatagrams Purpose = "datagrams" // one flow, framed by internal/datagram
	PurposeHTTP      Purpose = "http"      // the node's requests, framed by internal/httplink
)

// MaxAllowedRanges bounds Front.Allow.
const MaxAllowedRanges = 1000

// Front is how the node serves an endpoint's callers who have no agent.
type Front struct {
	// Public admits callers without a key.
	Public bool `json:"public,omitempty"`
	// Port is a public TCP or UDP port. A listener that leaves it out is given one.
	Port int `json:"port,omitempty"`
	// Domain is an HTTP endpoint's own host name.
	Domain string `json:"domain,omitempty"`
	// Allow, unless it is empty, is where callers may come from.
	Allow []netip.Prefix `json:"allow,omitempty"`
	// Password says that the listener asks for one, so none may join that does not.
	Password bool `json:"password,omitempty"`
}

// Check refuses a Front that is past a limit. An agent calls it too, since the request
// might not fit on the control channel.
func (f *Front) Check() error {
	if len(f.Allow) > MaxAllowedRanges {
		return fault.New(fault.Invalid, "--allow-ip takes at most %d ranges; use wider ones", MaxAllowedRanges)
	}
	if f.Domain == "" {
		return nil
	}
	if canonical, err := names.ParseDomain(f.Domain); err != nil || canonical != f.Domain || net.ParseIP(f.Domain) != nil {
		return fault.New(fault.Invalid, "--domain %.260q is not a host name; write it like app.example.com, with no scheme or port", f.Domain)
	}
	return nil
}

// Admits reports whether a caller may come from addr.
func (f *Front) Admits(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return len(f.Allow) == 0 || slices.ContainsFunc(f.Allow, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// PublicAddress is where such callers find an endpoint.
type PublicAddress struct {
	// URL is an HTTP endpoint's, at its domain if it has one.
	URL string `json:"url,omitempty"`
	// Port is the HOST:PORT of a public port.
	Port string `json:"port,omitempty"`
}

// Network is "tcp" or "udp" for the kinds that can have a public port, or "".
func (k Kind) Network() string {
	switch k {
	case KindStream:
		return "tcp"
	case KindDatagram:
		return "udp"
	default:
		return ""
	}
}
