// Package oneway carries messages that get no reply: to one listener of a one-way
// endpoint, or to all those of a multicast endpoint. Nothing is stored or sent twice.
//
// A sender keeps one stream to each listener, and writes records on it:
//
//	uvarint (length × 2) | the message
//	uvarint (count × 2 + 1)             so many messages were dropped here
//
// The listener writes back a uvarint when it has taken that many more messages.
package oneway

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

// MaxMessage is the size of the largest message.
const MaxMessage = 1 << 20

const (
	purpose wire.Purpose = "messages"
	// batchSize is about how much is written, or handed to a program, at once.
	batchSize = 64 << 10
)

// Message is one that has arrived.
type Message struct {
	Body []byte
	// Key is the name of the sender's key. It is empty for a message that came over HTTP.
	Key string
	// Dropped counts this sender's messages that were dropped just before this one,
	// because the listener was too slow.
	Dropped int
}

// ErrTooLarge is the refusal of a message that is larger than MaxMessage.
func ErrTooLarge() error {
	return fault.New(fault.TooLarge, "a one-way message may have at most %d MiB; split it, or use a queue", MaxMessage>>20)
}

func appendMessage(b, body []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(body))<<1), body...)
}

func appendDropped(b []byte, count int) []byte { return binary.AppendUvarint(b, uint64(count)<<1|1) }

func readMessage(in *bufio.Reader) (m Message, err error) {
	for {
		word, err := binary.ReadUvarint(in)
		switch {
		case err != nil:
			return m, err
		case word&1 != 0:
			m.Dropped += int(uint32(word >> 1))
			continue
		case word>>1 > MaxMessage:
			return m, ErrTooLarge()
		}
		m.Body = make([]byte, word>>1)
		if _, err = io.ReadFull(in, m.Body); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return m, err
	}
}

// atHand reports whether a whole message can be read without waiting.
func atHand(in *bufio.Reader) bool {
	buffered, _ := in.Peek(in.Buffered())
	word, length := binary.Uvarint(buffered)
	return length > 0 && word&1 == 0 && word>>1 <= uint64(len(buffered)-length)
}
