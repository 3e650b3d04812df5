// Package proxyproto writes the header of HAProxy's PROXY protocol, by which a target
// learns its caller's address.
package proxyproto

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

const (
	signature = "\r\n\r\n\x00\r\nQUIT\n"

	commandLocal, commandProxy = 0x20, 0x21
	familyIPv4, familyIPv6     = 0x10, 0x20
	overStream, overDatagram   = 0x01, 0x02
)

// Header returns the header of version 1 or 2; datagrams need 2. Without addresses,
// it tells the target to use those of its connection.
func Header(version int, datagrams bool, source, destination netip.AddrPort) []byte {
	known := source.IsValid()
	from, to := source.Addr().Unmap().WithZone(""), destination.Addr().Unmap().WithZone("")
	// Both must be of one family.
	switch {
	case !to.IsValid() && from.Is4():
		to = netip.IPv4Unspecified()
	case !from.Is4() || !to.Is4():
		from, to = netip.AddrFrom16(from.As16()), netip.AddrFrom16(to.As16())
	}
	name, kind := "TCP6", byte(familyIPv6)
	if from.Is4() {
		name, kind = "TCP4", familyIPv4
	}
	switch {
	case version == 1 && !known:
		return []byte("PROXY UNKNOWN\r\n")
	case version == 1:
		return fmt.Appendf(nil, "PROXY %s %s %s %d %d\r\n", name, from, to, source.Port(), destination.Port())
	case !known:
		return append([]byte(signature), commandLocal, 0, 0, 0)
	case datagrams:
		kind |= overDatagram
	default:
		kind |= overStream
	}
	addresses := append(from.AsSlice(), to.AsSlice()...)
	addresses = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(addresses, source.Port()), destination.Port())
	return append(append([]byte(signature), commandProxy, kind, 0, byte(len(addresses))), addresses...)
}
