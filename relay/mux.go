package relay

import (
	"encoding/binary"
	"encoding/json"
	"net"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

// A signal is what yamux has no frame for. It keeps its place among yamux's frames:
//
//	type (1) | stream id (4) | payload
type signalType byte

const (
	signalOpen    signalType = 1 // the stream's header, as JSON; comes before its SYN
	signalConfirm signalType = 2 // the stream has reached its target
	signalCredit  signalType = 3 // (4) the reader takes so many more bytes
	signalReturn  signalType = 4 // (4) a quiet writer gives back so much credit
	signalStop    signalType = 5 // the reader has gone; its FIN is a clean end
	signalReset   signalType = 6 // a reason; the FIN that follows is no clean end
	signalDrain   signalType = 7 // the listener wants no more streams
	signalDrained signalType = 8 // the consumer has opened its last
	signalHeld    signalType = 9 // lost packets hold its sender back

	signalHeaderSize = 5
	maxStreamHeader  = 4 << 10
)

// yamux's header: version (1) | type (1) | flags (2) | stream id (4) | length (4).
const (
	muxHeaderSize   = 12
	muxData         = 0
	muxWindowUpdate = 1
	muxSYN          = 1
	muxACK          = 2
	muxFIN          = 4
	muxRST          = 8

	// maxWrite leaves room for TLS too, so that every buffer on the way is one size.
	maxWrite = maxFrame - 1<<10
)

type muxHeader struct {
	kind   byte
	flags  uint16
	stream uint32
	body   int
}

func parseMuxHeader(b []byte) muxHeader {
	h := muxHeader{kind: b[1], flags: binary.BigEndian.Uint16(b[2:]), stream: binary.BigEndian.Uint32(b[4:])}
	if h.kind == muxData {
		h.body = int(binary.BigEndian.Uint32(b[8:]))
	}
	return h
}

// muxConn is what yamux takes for its connection. It puts each of yamux's frames
// in one of the pipe's, and watches them for what Stream needs to know.
type muxConn struct {
	link   *Link
	unread []byte // Read only
}

// Write is given one header at a time. Frames with a body come from sendData.
func (m *muxConn) Write(b []byte) (int, error) {
	l, h := m.link, parseMuxHeader(b)
	if h.flags&muxSYN != 0 {
		s := l.pending.Swap(nil)
		if err := l.register(h.stream, s); err != nil {
			l.pipe.close(err)
			s.abort(err, true)
		}
		l.signal(signalOpen, h.stream, s.opener)
	}
	if h.flags == muxACK {
		l.pipe.sendSoon(frameMux, b)
	} else {
		l.pipe.send(frameMux, b, nil)
	}
	return len(b), nil
}

// sendData writes the frame that yamux would, without the copy and the two hand-offs
// of its queue. Credit keeps a stream far inside yamux's window.
func (l *Link) sendData(stream uint32, data []byte) {
	header := [muxHeaderSize]byte{1: muxData}
	binary.BigEndian.PutUint32(header[4:], stream)
	binary.BigEndian.PutUint32(header[8:], uint32(len(data)))
	l.pipe.send(frameMux, header[:], data)
	l.sent.Add(int64(len(data)))
}

func (m *muxConn) Read(b []byte) (int, error) {
	for len(m.unread) == 0 {
		t, payload, err := m.link.pipe.receive()
		if err != nil {
			<-m.link.ended // by which time no reader is left to spin when yamux shuts down
			return 0, err
		}
		switch t {
		case frameMux:
			if err = m.link.inspect(payload); err == nil {
				m.unread = payload
			}
		case frameSignal:
			err = m.link.signalled(payload)
		default:
			err = errProtocol("a frame of type %#x", byte(t))
		}
		if err != nil {
			m.link.pipe.close(err)
		}
	}
	n := copy(b, m.unread)
	m.unread = m.unread[n:]
	return n, nil
}

func (m *muxConn) Close() error {
	m.link.pipe.close(net.ErrClosed)
	return nil
}

func (l *Link) register(id uint32, s *Stream) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.err != nil:
		return l.err
	case l.streams[id] != nil:
		return errProtocol("a second stream %d", id)
	case len(l.streams) >= 2*MaxStreams:
		return errProtocol("%d streams left open", len(l.streams))
	}
	s.id, l.streams[id] = id, s
	return nil
}

func (l *Link) forget(id uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.streams, id)
}

// inspect checks one of yamux's frames before yamux sees it.
func (l *Link) inspect(frame []byte) error {
	if len(frame) < muxHeaderSize {
		return errProtocol("a short frame")
	}
	h := parseMuxHeader(frame)
	if h.kind > muxWindowUpdate || h.flags&muxRST != 0 || h.body != len(frame)-muxHeaderSize {
		return errProtocol("a frame of type %d with flags %#x", h.kind, h.flags)
	}
	if h.flags&muxACK != 0 {
		l.openAnswered()
	}
	s := l.stream(h.stream)
	if s == nil {
		if h.body > 0 || h.flags != 0 {
			return errProtocol("a frame for the unknown stream %d", h.stream)
		}
		return nil
	}
	l.received.Add(int64(h.body))
	return s.arrived(h)
}

func (l *Link) signal(t signalType, stream uint32, payload []byte) {
	head := [signalHeaderSize]byte{byte(t)}
	binary.BigEndian.PutUint32(head[1:], stream)
	l.pipe.send(frameSignal, head[:], payload)
}

func (l *Link) signalAmount(t signalType, stream uint32, amount int) {
	var payload [4]byte
	binary.BigEndian.PutUint32(payload[:], uint32(amount))
	l.signal(t, stream, payload[:])
}

// signalled acts on a signal. It runs in yamux's reader, so it never waits.
func (l *Link) signalled(frame []byte) error {
	if len(frame) < signalHeaderSize {
		return errProtocol("a short signal")
	}
	t, id, payload := signalType(frame[0]), binary.BigEndian.Uint32(frame[1:]), frame[signalHeaderSize:]
	switch {
	case t == signalOpen && !l.consumer:
		return l.opened(id, payload)
	case t == signalDrain && l.consumer:
		l.agreeToDrain()
		return nil
	case t == signalHeld:
		l.peerHeld.Store(true)
		return nil
	case t == signalDrained && !l.consumer:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.drained = l.draining
		l.settleLocked()
		return nil
	}
	s := l.stream(id)
	switch {
	case s == nil: // it has just closed
	case t == signalConfirm:
		s.confirmed()
	case t == signalCredit && len(payload) == 4:
		s.credited(int(binary.BigEndian.Uint32(payload) % (2 * maxCredit)))
	case t == signalReturn && len(payload) == 4:
		return s.returned(int(binary.BigEndian.Uint32(payload) % (2 * maxCredit)))
	case t == signalStop:
		s.stopped()
	case t == signalReset:
		s.abort(decodeReason(payload), false)
	default:
		return errProtocol("a signal of type %d and length %d", t, len(payload))
	}
	return nil
}

func (l *Link) opened(id uint32, encoded []byte) error {
	var header wire.StreamHeader
	if len(encoded) > maxStreamHeader || json.Unmarshal(encoded, &header) != nil {
		return errProtocol("a malformed stream header")
	}
	s := newStream(l, header)
	if err := l.register(id, s); err != nil {
		return err
	}
	switch {
	case header.Version != wire.Version:
		s.refusal = fault.New(fault.NotAllowed, "the listener speaks version %d of the stream header, not %d; upgrade the older agent", wire.Version, header.Version)
	case !s.admit():
		s.refusal = errTooManyStreams()
	}
	return nil
}

// agreeToDrain answers once any Open in progress has put its stream on the pipe.
func (l *Link) agreeToDrain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.draining {
		return
	}
	l.draining, l.drained = true, true
	go func() {
		l.opening <- struct{}{} // Open gives it back, at the latest when the link ends
		l.signal(signalDrained, 0, nil)
		<-l.opening
	}()
}
