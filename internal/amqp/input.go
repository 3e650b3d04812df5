package amqp

import (
	"encoding/binary"
	"io"
	"sync"
)

const (
	frameHeaderSize = 8 // size (4), data offset in words (1), type (1), channel (2)
	frameAMQP       = 0
	frameSASL       = 1

	headerAMQP = "AMQP\x00\x01\x00\x00"
	headerSASL = "AMQP\x03\x01\x00\x00"

	smallBuffer = 4 << 10
	largeBuffer = 2 * MaxFrameSize
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// input buffers what the peer sends. It holds a large buffer only during a
// burst, so that an idle connection costs little.
type input struct {
	source io.Reader
	data   []byte // read and not yet taken
	small  []byte
	large  *[largeBuffer]byte
	filled bool // the last read took all the room it had, so more is likely

	// While anonymous, the buffer is everything read so far, for a hand-over to replay.
	anonymous bool
	history   []byte
}

// fill reads once, after making room for the rest of a frame.
func (in *input) fill() error {
	if in.anonymous {
		return in.fillAnonymous()
	}
	var buffer []byte
	if in.filled || len(in.data) > smallBuffer/2 {
		if in.large == nil {
			in.large = largeBuffers.Get().(*[largeBuffer]byte)
		}
		buffer = in.large[:]
	} else {
		if in.small == nil {
			in.small = make([]byte, smallBuffer)
		}
		buffer = in.small
	}
	kept := copy(buffer, in.data)
	in.data, in.history = buffer[:kept], nil // keep nothing else alive while waiting
	if len(buffer) == smallBuffer && in.large != nil {
		largeBuffers.Put(in.large)
		in.large = nil
	}
	n, err := io.ReadAtLeast(in.source, buffer[kept:], 1)
	in.data, in.filled = buffer[:kept+n], kept+n == len(buffer)
	return err
}

func (in *input) fillAnonymous() error {
	size := len(in.history)
	if size == MaxAnonymousBytes {
		return Errorf(UnauthorizedAccess, "a connection may send only %d bytes before it is authorised", size)
	}
	if size == cap(in.history) {
		in.history = append(make([]byte, 0, max(2*size, smallBuffer/2)), in.history...)
	}
	n, err := io.ReadAtLeast(in.source, in.history[size:cap(in.history)], 1)
	in.history = in.history[:size+n]
	in.data = in.history[size-len(in.data):]
	return err
}

// take returns the next n bytes, which are good until the next fill.
func (in *input) take(n int) []byte {
	taken := in.data[:n:n]
	in.data = in.data[n:]
	return taken
}

// frame is a frame whose body is empty if it is a heartbeat.
type frame struct {
	body    []byte
	channel uint16
	kind    byte
}

func (in *input) frameSize() uint32 { return binary.BigEndian.Uint32(in.data) }

// frame returns the next frame if all of it has been read.
func (in *input) frame() (f frame, complete bool, err error) {
	if len(in.data) < frameHeaderSize {
		return frame{}, false, nil
	}
	size, offset := in.frameSize(), 4*uint32(in.data[4])
	switch {
	case size > MaxFrameSize:
		return frame{}, false, Errorf(FramingError, "a frame has %d bytes; send at most %d", size, MaxFrameSize)
	case offset < frameHeaderSize || offset > size:
		return frame{}, false, Errorf(FramingError, "a frame of %d bytes has its body at byte %d", size, offset)
	case len(in.data) < int(size):
		return frame{}, false, nil
	}
	data := in.take(int(size))
	return frame{data[offset:], binary.BigEndian.Uint16(data[6:]), data[5]}, true, nil
}
