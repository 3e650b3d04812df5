package frames

import (
	"encoding/binary"
	"math"
	"net"
	"strings"
	"time"
)

// Frame is one to be sent.
type Frame struct {
	Opcode Opcode
	// More is set unless the frame ends its message.
	More    bool
	Payload []byte
}

// Send writes frames with no other between them. Those of concurrent callers share
// a write, so a failure may be reported only to the last.
func (c *Conn) Send(frames ...Frame) error {
	c.writers.Add(1)
	c.writing.Lock()
	defer c.writing.Unlock()
	for _, frame := range frames {
		c.queueLocked(frame)
	}
	if c.writers.Add(-1) == 0 {
		c.flushLocked()
	}
	return c.failed
}

// queue is Send, leaving small frames for the next Send to write.
func (c *Conn) queue(frame Frame) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.queueLocked(frame)
	return c.failed
}

func (c *Conn) queueLocked(frame Frame) {
	if c.closeSent {
		if c.flushLocked(); frame.Opcode < opClose && c.failed == nil {
			c.failed = net.ErrClosed
		}
		return
	}
	c.closeSent = frame.Opcode == opClose
	header := append(make([]byte, 0, maxHeader), byte(frame.Opcode))
	if !frame.More {
		header[0] |= finBit
	}
	switch size := len(frame.Payload); {
	case size < length16:
		header = append(header, byte(size))
	case size <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, length16), uint16(size))
	default:
		header = binary.BigEndian.AppendUint64(append(header, length64), uint64(size))
	}
	c.bufferLocked(header)
	c.bufferLocked(frame.Payload)
}

func (c *Conn) bufferLocked(b []byte) {
	for len(b) > 0 && c.failed == nil {
		if c.out == nil {
			c.out = c.pool.Get(writeBuffer)
			c.out.Bytes = c.out.Bytes[:0]
		}
		fits := min(len(b), writeBuffer-len(c.out.Bytes))
		if c.out.Bytes, b = append(c.out.Bytes, b[:fits]...), b[fits:]; len(c.out.Bytes) == writeBuffer {
			c.flushLocked()
		}
	}
}

func (c *Conn) flushLocked() {
	if c.out != nil && c.failed == nil {
		_, c.failed = c.conn.Write(c.out.Bytes)
	}
	c.pool.Put(c.out)
	c.out = nil
}

// SendClose sends a close frame, after which the connection can still be read.
func (c *Conn) SendClose(status int, reason string) error {
	payload := binary.BigEndian.AppendUint16(nil, uint16(status))
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxControl-len(payload))], "")
	return c.Send(Frame{Opcode: opClose, Payload: append(payload, reason...)})
}

// Goodbye ends a connection that another goroutine reads. That one sees the peer's
// answer, or soon a failure.
func (c *Conn) Goodbye(status int, reason string) {
	time.AfterFunc(linger, c.Close)
	_ = c.SendClose(status, reason) // the reader notices
}

// Ping returns a frame that asks for a pong.
func Ping() Frame { return Frame{Opcode: opPing} }

func (c *Conn) sendPong() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.queueLocked(Frame{Opcode: opPong, Payload: *c.pong.Swap(nil)})
	c.flushLocked()
}

func (c *Conn) keepAlive() {
	if c.Send(Ping()) != nil {
		if notify := c.onBreak.Load(); notify != nil {
			(*notify)()
		}
	} else if !c.closed.Load() {
		c.pinger.Reset(PingInterval)
	}
}
