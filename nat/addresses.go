package nat

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"
)

const (
	// maxHosts bounds the interface addresses that an agent offers or tries.
	maxHosts = 8
	// lowestPort keeps a peer from aiming probes at well-known services.
	lowestPort = 1024
)

// Node is where an agent's node is, as far as going direct is concerned.
type Node struct {
	// Addr is the node's address or, without STUN, that of the proxy which leads
	// to it. If it is a loopback address, the agent uses loopback alone.
	Addr netip.Addr
	// STUN is zero if the node's STUN ports cannot be asked.
	STUN STUNAccess
}

// LocateNode returns the node called host, which was reached without a proxy at
// the address reached. It prefers the node's IPv4 address, since that is where
// there is a NAT to discover.
func LocateNode(ctx context.Context, host string, reached netip.Addr, access STUNAccess) Node {
	node := Node{Addr: reached.Unmap(), STUN: access}
	if node.Addr.Is6() && !node.local() {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if found, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host); err == nil {
			if v4 := (Node{Addr: found[0].Unmap(), STUN: access}); v4.source().IsValid() && !v4.local() {
				return v4
			}
		}
	}
	return node
}

// local reports whether the agent keeps to loopback. A node on the agent's own
// machine relays to remote peers as directly as any path could. An unknown
// node counts as local, which reveals nothing.
func (n Node) local() bool { return !n.Addr.IsValid() || n.Addr.IsLoopback() }

// bindAddress is where the agent opens its sockets.
func (n Node) bindAddress() netip.AddrPort {
	switch {
	case !n.local():
		return netip.AddrPort{}
	case n.Addr.Is6():
		return netip.AddrPortFrom(netip.IPv6Loopback(), 0)
	default:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0)
	}
}

func (n Node) listenUDP() (*net.UDPConn, error) {
	return net.ListenUDP("udp", net.UDPAddrFromAddrPort(n.bindAddress()))
}

// allows reports whether the agent may offer ip or send to it. Link-local
// addresses, where clouds keep their metadata services, are never allowed.
func (n Node) allows(ip netip.Addr) bool {
	if n.local() {
		return ip.IsLoopback()
	}
	return ip.IsGlobalUnicast() && ip.Zone() == ""
}

// hosts returns the addresses to offer.
func (n Node) hosts() []netip.Addr {
	if n.local() {
		return []netip.Addr{n.bindAddress().Addr()}
	}
	return pickHosts(slices.DeleteFunc(interfaceAddresses(), func(ip netip.Addr) bool { return !n.allows(ip) }), n.source())
}

// source returns the address from which this machine reaches the node.
// Connecting a UDP socket sends nothing.
func (n Node) source() netip.Addr {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(n.Addr, lowestPort)))
	if err != nil {
		return netip.Addr{}
	}
	defer socket.Close()
	return addrPortOf(socket.LocalAddr()).Addr()
}

// pickHosts keeps the likeliest addresses, so that dozens of container bridges
// do not crowd out the one in use or a public one.
func pickHosts(all []netip.Addr, inUse netip.Addr) []netip.Addr {
	rank := func(ip netip.Addr) int {
		switch {
		case ip == inUse:
			return 0
		case !ip.IsPrivate():
			return 1
		default:
			return 2
		}
	}
	slices.SortStableFunc(all, func(a, b netip.Addr) int { return rank(a) - rank(b) })
	return all[:min(len(all), maxHosts)]
}

// interfaceAddresses lists this machine's addresses, or none where the system
// will not tell: STUN still finds one.
func interfaceAddresses() []netip.Addr {
	addrs, _ := net.InterfaceAddrs()
	var ips []netip.Addr
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

// unmapped undoes the IPv6 form in which a dual-stack socket reports IPv4.
func unmapped(addr netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

func addrPortOf(addr net.Addr) netip.AddrPort {
	if a, ok := addr.(interface{ AddrPort() netip.AddrPort }); ok {
		return unmapped(a.AddrPort())
	}
	return netip.AddrPort{}
}

func closeAll[C io.Closer](closers []C) {
	for _, c := range closers {
		_ = c.Close()
	}
}
