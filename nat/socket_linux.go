package nat

import (
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// coalescedReader reads with UDP_GRO, the receiving half of segmentation
// offload, which quic-go lacks: the kernel hands over a run of equal packets in
// one call, and the reader deals them out.
type coalescedReader struct {
	socket  *net.UDPConn
	buffer  []byte
	control []byte

	rest     []byte // packets not yet dealt
	size     int    // of each but the last
	fromPort netip.AddrPort
	from     *net.UDPAddr // fromPort, kept to spare an allocation for each read
}

func newBatchReader(socket *net.UDPConn) batchReader {
	if raw, err := socket.SyscallConn(); err == nil {
		// A kernel without the option delivers one packet a call.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_GRO, 1) })
	}
	return &coalescedReader{socket: socket, buffer: make([]byte, 1<<16), control: make([]byte, 128)}
}

func (r *coalescedReader) ReadBatch(messages []ipv4.Message, _ int) (int, error) {
	for len(r.rest) == 0 {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	n := 0
	for ; n < len(messages) && len(r.rest) > 0; n++ {
		packet := r.rest[:min(r.size, len(r.rest))]
		r.rest = r.rest[len(packet):]
		m := &messages[n]
		m.N, m.NN, m.Addr = copy(m.Buffers[0], packet), copy(m.OOB, r.control), r.from
	}
	return n, nil
}

func (r *coalescedReader) fill() error {
	n, controlLen, _, from, err := r.socket.ReadMsgUDPAddrPort(r.buffer, r.control[:cap(r.control)])
	if err != nil {
		return err
	}
	if from != r.fromPort {
		r.fromPort, r.from = from, net.UDPAddrFromAddrPort(from)
	}
	r.rest, r.size, r.control = r.buffer[:n], n, r.control[:controlLen]
	for control := r.control; len(control) > 0; {
		header, value, next, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			return err
		}
		if header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_GRO && len(value) >= 4 {
			r.size = int(binary.NativeEndian.Uint32(value))
		}
		control = next
	}
	return nil
}
