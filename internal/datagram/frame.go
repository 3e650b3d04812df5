// Package datagram carries UDP over links. Each flow, which is one caller's address,
// is a stream of wire.PurposeDatagrams that holds, in both directions:
//
//	length (2) | payload
//
// A datagram that finds its queue full is dropped whole.
package datagram

import (
	"encoding/binary"
	"io"
)

const (
	// MaxSize is the largest datagram.
	MaxSize = 1<<16 - 1

	lengthSize = 2
)

func appendFrame(b, datagram []byte) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(datagram))), datagram...)
}

// splitter is a writer that finds the datagrams in a stream's bytes.
type splitter struct {
	deliver func(datagram []byte)
	partial []byte
}

func frameSize(b []byte) int {
	if len(b) < lengthSize {
		return lengthSize
	}
	return lengthSize + int(binary.BigEndian.Uint16(b))
}

func (s *splitter) Write(b []byte) (int, error) {
	total := len(b)
	for len(b) > 0 {
		if size := frameSize(b); s.partial == nil && size <= len(b) {
			s.deliver(b[lengthSize:size])
			b = b[size:]
			continue
		}
		missing := min(frameSize(s.partial)-len(s.partial), len(b))
		if s.partial, b = append(s.partial, b[:missing]...), b[missing:]; len(s.partial) == frameSize(s.partial) {
			s.deliver(s.partial[lengthSize:])
			s.partial = nil
		}
	}
	return total, nil
}

// Receive delivers a flow's datagrams until it ends. deliver may not keep them. No
// buffer is held while the flow is quiet.
func Receive(stream io.WriterTo, deliver func(datagram []byte)) error {
	_, err := stream.WriteTo(&splitter{deliver: deliver})
	return err
}
