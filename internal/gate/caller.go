package gate

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"example.com/halfway/internal/wire"
)

func (g *Gate) trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(g.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// locateCaller fills in the caller's address, scheme and host.
func (g *Gate) locateCaller(call *Call, r *http.Request) {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	call.Caller, call.Scheme, call.Host = netip.AddrPortFrom(peer.Addr().Unmap(), peer.Port()), "http", r.Host
	if r.TLS != nil {
		call.Scheme = "https"
	}
	if !g.trusts(call.Caller.Addr()) {
		return
	}
	// Each proxy appends, so only the end of a list is theirs and not the caller's.
	list := func(header string) []string { return strings.Split(strings.Join(r.Header.Values(header), ","), ",") }
	last := func(header string) string {
		values := list(header)
		return strings.TrimSpace(values[len(values)-1])
	}
	for _, hop := range slices.Backward(list("X-Forwarded-For")) {
		// Some proxies add the port. What is no address at all must not pass for the proxy's.
		addr, err := netip.ParseAddr(wire.HostOnly(strings.TrimSpace(hop)))
		if err != nil {
			if hop != "" {
				call.Caller = netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
			}
			break
		}
		if call.Caller = netip.AddrPortFrom(addr.Unmap(), 0); !g.trusts(call.Caller.Addr()) {
			break
		}
	}
	if scheme := strings.ToLower(last("X-Forwarded-Proto")); scheme == "http" || scheme == "https" {
		call.Scheme = scheme
	}
	call.Host = cmp.Or(last("X-Forwarded-Host"), call.Host)
}

// HostOf returns the host that the caller used, with any port.
func (g *Gate) HostOf(r *http.Request) string {
	if len(g.TrustedProxies) == 0 {
		return r.Host
	}
	var call Call
	g.locateCaller(&call, r)
	return call.Host
}
