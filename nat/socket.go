package nat

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/net/ipv4"
)

// batchReader is how quic-go reads from a socket where the system has batches.
type batchReader interface {
	ReadBatch(messages []ipv4.Message, flags int) (int, error)
}

// guardedSocket is the socket as quic-go gets it. It remains a *net.UDPConn to
// write to, which keeps segmentation offload, and sorts what is read: ICE checks
// go to the checker, and only addresses that have passed one reach QUIC, which
// would otherwise answer a stranger's handshake.
type guardedSocket struct {
	*net.UDPConn
	batches batchReader

	mu       sync.Mutex // guards the rest
	checker  *checker   // nil once settled
	admitted []netip.AddrPort
}

// maxAdmitted is room for every candidate and the mappings they appear behind.
const maxAdmitted = 4 * maxHosts

func guard(socket *net.UDPConn, checker *checker) *guardedSocket {
	return &guardedSocket{UDPConn: socket, batches: newBatchReader(socket), checker: checker}
}

// settle ends ICE's use of the socket and shuts out everyone but peer.
func (s *guardedSocket) settle(peer netip.AddrPort) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checker, s.admitted = nil, []netip.AddrPort{peer}
}

// forQUIC reports whether QUIC should see packet.
func (s *guardedSocket) forQUIC(packet []byte, from netip.AddrPort) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := slices.Contains(s.admitted, from)
	if s.checker == nil || !s.checker.take(packet, from) {
		return known
	}
	if !known && len(s.admitted) < maxAdmitted {
		s.admitted = append(s.admitted, from)
	}
	return false
}

// ReadBatch empties the messages that QUIC must not see; quic-go skips those.
func (s *guardedSocket) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	n, err := s.batches.ReadBatch(messages, flags)
	for i := range n {
		if m := &messages[i]; !s.forQUIC(m.Buffers[0][:m.N], addrPortOf(m.Addr)) {
			m.N = 0
		}
	}
	return n, err
}

// ReadFrom is ReadBatch for systems without batches.
func (s *guardedSocket) ReadFrom(packet []byte) (int, net.Addr, error) {
	for {
		n, from, err := s.UDPConn.ReadFrom(packet)
		if err != nil || s.forQUIC(packet[:n], addrPortOf(from)) {
			return n, from, err
		}
	}
}
