package nat

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// STUNServer tells agents the address that their packets arrive from. It
// listens on two ports of one address, which is enough to show whether a NAT
// changes port per destination.
type STUNServer struct {
	access  STUNAccess
	sockets []*net.UDPConn
	serving sync.WaitGroup
}

// ListenSTUN serves on two UDP ports of ip until Close; port 0 picks a free one.
// Only requests signed with secret are answered.
func ListenSTUN(ip netip.Addr, ports [2]uint16, secret []byte) (*STUNServer, error) {
	s := &STUNServer{access: STUNAccess{Secret: secret}}
	for i, port := range ports {
		socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, port)))
		if err != nil {
			s.Close()
			return nil, fmt.Errorf("open STUN port: %w", err)
		}
		reportDestinations(socket)
		s.access.Ports[i] = addrPortOf(socket.LocalAddr()).Port()
		s.sockets = append(s.sockets, socket)
		s.serving.Go(func() { s.serve(socket) })
	}
	return s, nil
}

// Access returns what an agent needs to use the server.
func (s *STUNServer) Access() STUNAccess { return s.access }

// Close stops the server and waits for it.
func (s *STUNServer) Close() {
	closeAll(s.sockets)
	s.serving.Wait()
}

// reportDestinations makes each packet come with the local address it was sent
// to. Linux takes the same control message as a reply's source; without it a
// host with several addresses may reply from one that the agent's NAT refuses.
func reportDestinations(socket *net.UDPConn) {
	if runtime.GOOS != "linux" {
		return
	}
	if ipv6.NewPacketConn(socket).SetControlMessage(ipv6.FlagDst, true) != nil {
		_ = ipv4.NewPacketConn(socket).SetControlMessage(ipv4.FlagDst, true)
	}
}

func (s *STUNServer) serve(socket *net.UDPConn) {
	packet, control := make([]byte, maxDatagram), make([]byte, 128)
	for {
		n, controlLen, _, from, err := socket.ReadMsgUDPAddrPort(packet, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue // Windows reports oversized packets and ICMP errors here
		}
		if reply := answerBinding(packet[:n], unmapped(from), s.access.Secret); reply != nil {
			_, _, _ = socket.WriteMsgUDPAddrPort(reply, control[:controlLen], from) // the agent asks again
		}
	}
}
