package frames

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

var errMalformed = errors.New("malformed WebSocket frame")

// Closure is the error of a read that met a close frame. It holds the frame's payload.
type Closure struct{ payload []byte }

func (c *Closure) Error() string {
	return fmt.Sprintf("the WebSocket was closed with status %d", c.Status())
}

// Status is the peer's, and StatusNormal if it gave none.
func (c *Closure) Status() int {
	if len(c.payload) == 0 {
		return StatusNormal
	}
	return int(binary.BigEndian.Uint16(c.payload))
}

// SetSilence makes a read fail when nothing at all, not even a pong, arrives for so
// long. It is for the goroutine that reads.
func (c *Conn) SetSilence(limit time.Duration) { c.silence = limit }

type source struct{ *Conn }

func (s source) Read(b []byte) (int, error) {
	if s.beforeWait != nil {
		s.beforeWait()
	}
	if s.silence > 0 {
		_ = s.conn.SetReadDeadline(time.Now().Add(s.silence))
	}
	n, err := s.conn.Read(b)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // only a close frame is a clean end
	}
	return n, err
}

// nextFrame reads up to the payload of the next data frame, and answers pings.
func (c *Conn) nextFrame() (Opcode, error) {
	for {
		op, final, err := c.readHeader()
		switch {
		case err != nil:
			return 0, err
		case op <= Binary && (op == Continuation) == c.unfinished:
			c.unfinished = !final
			return op, nil
		case op < opClose || op > opPong || !final || c.remaining > maxControl || op == opClose && c.remaining == 1:
			return 0, errMalformed
		}
		payload := make([]byte, c.remaining)
		if err := c.readPayload(payload); err != nil {
			return 0, err
		}
		switch op {
		case opClose:
			return 0, &Closure{payload}
		case opPing:
			// Not from here: a reader that waits for the writer could wait for ever.
			if c.pong.Swap(&payload) == nil {
				go c.sendPong()
			}
		case opPong:
			if c.OnPong != nil {
				c.OnPong()
			}
		}
	}
}

func (c *Conn) readHeader() (op Opcode, final bool, err error) {
	header, err := c.in.Peek(2)
	if err != nil {
		return 0, false, err
	}
	if header[0]&reservedBits != 0 || header[1]&maskedBit == 0 {
		return 0, false, errMalformed
	}
	length, extra := uint64(header[1]&^maskedBit), 0
	switch length {
	case length16:
		length, extra = 0, 2
	case length64:
		length, extra = 0, 8
	}
	if header, err = c.in.Peek(2 + extra + len(c.mask)); err != nil {
		return 0, false, err
	}
	for _, b := range header[2 : 2+extra] {
		length = length<<8 | uint64(b)
	}
	if c.remaining, c.mask = int64(length), [4]byte(header[2+extra:]); c.remaining < 0 {
		return 0, false, errMalformed
	}
	op, final = Opcode(header[0]&opcodeBits), header[0]&finBit != 0
	_, err = c.in.Discard(len(header))
	return op, final, err
}

// readPayload fills b from the current frame.
func (c *Conn) readPayload(b []byte) error {
	n, err := io.ReadFull(c.in, b)
	c.unmask(b[:n])
	return err
}

// unmask accounts for payload that has been read.
func (c *Conn) unmask(b []byte) {
	c.remaining -= int64(len(b))
	var pad [1 << 10]byte
	filled := copy(pad[:], c.mask[:])
	for filled < min(len(b), len(pad)) {
		filled += copy(pad[filled:], pad[:filled])
	}
	c.mask = [4]byte{pad[len(b)%4], pad[(len(b)+1)%4], pad[(len(b)+2)%4], pad[(len(b)+3)%4]}
	for len(b) > 0 {
		b = b[subtle.XORBytes(b, b, pad[:filled]):]
	}
}

// NextMessage passes over what is left of the current message, and starts the next.
func (c *Conn) NextMessage() (Opcode, error) {
	if c.remaining > 0 || c.unfinished {
		if _, err := io.Copy(io.Discard, c); err != nil {
			return 0, err
		}
	}
	return c.nextFrame()
}

// Read reads the current message, and returns io.EOF at its end.
func (c *Conn) Read(b []byte) (int, error) {
	for c.remaining == 0 {
		if !c.unfinished {
			return 0, io.EOF
		}
		if _, err := c.nextFrame(); err != nil {
			return 0, err
		}
	}
	n, err := c.in.Read(b[:min(int64(len(b)), c.remaining)])
	c.unmask(b[:n])
	return n, err
}

// ReadAll returns the current message, or its first limit+1 bytes.
func (c *Conn) ReadAll(limit int64) ([]byte, error) {
	if !c.unfinished {
		message := make([]byte, min(c.remaining, limit+1))
		return message, c.readPayload(message)
	}
	var message bytes.Buffer
	_, err := message.ReadFrom(io.LimitReader(c, limit+1))
	return message.Bytes(), err
}
