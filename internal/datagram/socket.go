package datagram

import (
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// socket answers from the address that was called. Bound to all of a machine's
// addresses, it would otherwise pick one, and the caller would ignore the answer.
type socket struct {
	conn    *net.UDPConn
	local   netip.AddrPort
	buffer  []byte
	control []byte // of the last datagram
}

func newSocket(conn *net.UDPConn) *socket {
	s := &socket{conn: conn, local: conn.LocalAddr().(*net.UDPAddr).AddrPort(), buffer: make([]byte, MaxSize)}
	if s.local.Addr().IsUnspecified() {
		// Each works only for a socket of its family, and neither on Windows.
		_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
		_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
		s.control = append(ipv4.NewControlMessage(ipv4.FlagDst), ipv6.NewControlMessage(ipv6.FlagDst)...)
	}
	return s
}

// receive returns a datagram that is valid until the next call.
func (s *socket) receive() ([]byte, netip.AddrPort, error) {
	n, controlLength, _, source, err := s.conn.ReadMsgUDPAddrPort(s.buffer, s.control[:cap(s.control)])
	if err != nil {
		return nil, source, err
	}
	s.control = s.control[:controlLength]
	return s.buffer[:n], source, nil
}

// lastDestination is where the last datagram was sent.
func (s *socket) lastDestination() netip.AddrPort {
	var four ipv4.ControlMessage
	var six ipv6.ControlMessage
	_, _ = four.Parse(s.control), six.Parse(s.control) // what is not found stays nil
	for _, ip := range []net.IP{four.Dst, six.Dst} {
		if addr, ok := netip.AddrFromSlice(ip); ok && !addr.IsMulticast() {
			return netip.AddrPortFrom(addr.Unmap(), s.local.Port())
		}
	}
	return netip.AddrPortFrom(s.local.Addr().Unmap(), s.local.Port())
}

func (s *socket) sender(to netip.AddrPort, from netip.Addr) func(datagram []byte) {
	var control []byte
	switch {
	case from.IsUnspecified() || !s.local.Addr().IsUnspecified():
	case from.Is4():
		control = (&ipv4.ControlMessage{Src: from.AsSlice()}).Marshal()
	default:
		control = (&ipv6.ControlMessage{Src: from.AsSlice()}).Marshal()
	}
	return func(datagram []byte) { _, _, _ = s.conn.WriteMsgUDPAddrPort(datagram, control, to) } // UDP may lose it
}
