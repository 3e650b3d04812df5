// Package relay carries streams between a consumer and a listener.
//
// A Link is yamux over a pipe that numbers what it sends and keeps what is not yet
// acknowledged. The pipe outlives its Carrier, so restarting a node, failing over,
// going direct and falling back are all one thing: attaching another carrier.
package relay

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"example.com/halfway/internal/fault"
)

// After the hello, a carrier holds frames:
//
//	type (1) | length of the payload (3) | payload
//
// Offsets count the whole of each numbered frame. One that is cut short is sent
// again from its start, so a carrier may end at any byte.
type frameType byte

const (
	frameMux    frameType = 0x01 // numbered: one yamux frame
	frameSignal frameType = 0x02 // numbered: see signalType
	frameProbe  frameType = 0x81 // sequence (8); asks for an ack
	frameAck    frameType = 0x82 // the last probe's sequence (8) | offset received (8)
	frameClose  frameType = 0x83 // the reason, as JSON; ends the link
	frameLossy  frameType = 0x84 // empty; packets are being lost on the way to its sender

	frameHeaderSize = 4
	maxFrame        = 256 << 10
	maxReason       = 1 << 10
)

func (t frameType) numbered() bool { return t < 0x80 }

func appendFrameHeader(b []byte, t frameType, length int) []byte {
	return binary.BigEndian.AppendUint32(b, uint32(t)<<24|uint32(length))
}

func parseFrameHeader(header [frameHeaderSize]byte) (t frameType, length int, err error) {
	t, length = frameType(header[0]), int(binary.BigEndian.Uint32(header[:])&0xffffff)
	if length > maxFrame-frameHeaderSize {
		return 0, 0, errProtocol("a frame of %d bytes", length)
	}
	return t, length, nil
}

func errProtocol(format string, args ...any) error {
	return fault.New(fault.Invalid, "the other agent broke the protocol with %s; check that both run the same version", fmt.Sprintf(format, args...))
}

// encodeReason sends only faults, whose words are meant for others. Any other
// error may name addresses or files.
func encodeReason(cause error) []byte {
	if cause == nil || fault.CodeOf(cause) == fault.Internal {
		return nil
	}
	reason := fault.From(cause)
	reason.Message = fmt.Sprintf("%.*s", maxReason, reason.Message)
	encoded, _ := json.Marshal(reason) // two strings
	return encoded
}

func decodeReason(encoded []byte) error {
	var reason fault.Error
	if json.Unmarshal(encoded, &reason) != nil || reason.Code == "" {
		return nil
	}
	return &reason
}
