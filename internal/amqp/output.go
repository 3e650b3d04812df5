package amqp

import (
	"encoding/binary"
	"sync"
	"time"

	"example.com/halfway/internal/amqp/codec"
)

var outputBuffers = sync.Pool{New: func() any { return new([]byte) }}

// output gathers frames for the writer. Conn.mu guards it.
type output struct {
	codec.Writer
	box    *[]byte // where Data goes back to the pool; nil while nothing has gathered
	round  uint64  // counts the times the writer has taken Data, from 1
	corked bool    // the reader has more frames in hand, whose answers can share a write
	holds  int     // likewise, calls of Conn.Gather in progress
	sealed bool    // the last frame has been written

	// While anonymous, the descriptor of each frame written, and 0 for a protocol header.
	anonymous bool
	history   []byte
}

// openFrame is a frame being written.
type openFrame struct {
	start int
	list  codec.Compound
}

func (o *output) reserve() {
	if o.box == nil {
		o.box = outputBuffers.Get().(*[]byte)
		o.Data = (*o.box)[:0]
	}
}

func (o *output) note(descriptor byte) {
	if o.anonymous && !o.sealed {
		o.history = append(o.history, descriptor)
	}
}

// raw writes bytes that are not a performative.
func (o *output) raw(data string) {
	if !o.sealed {
		o.reserve()
		o.Data = append(o.Data, data...)
	}
}

func (o *output) header(header string) {
	o.note(0)
	o.raw(header)
}

// begin starts a frame, whose performative's fields the caller then writes.
func (o *output) begin(channel uint16, descriptor byte) openFrame {
	o.reserve()
	o.note(descriptor)
	kind := byte(frameAMQP)
	if descriptor >= typeSASLMechanisms {
		kind = frameSASL
	}
	start := len(o.Data)
	o.Data = append(o.Data, 0, 0, 0, 0, frameHeaderSize/4, kind, byte(channel>>8), byte(channel))
	return openFrame{start, o.Composite(uint64(descriptor))}
}

// end finishes a frame that has no payload.
func (o *output) end(f openFrame) {
	o.End(f.list)
	o.endPayload(f)
}

func (o *output) endPayload(f openFrame) {
	binary.BigEndian.PutUint32(o.Data[f.start:], uint32(len(o.Data)-f.start))
	if o.sealed {
		o.Data = o.Data[:f.start]
	}
}

// unlock releases mu, and wakes the writer if that is due.
func (c *Conn) unlock() {
	due := len(c.out.Data) > 0 && !c.out.corked && c.out.holds == 0
	c.mu.Unlock()
	if due {
		c.writable.Signal()
	}
}

// Gather runs send, whose frames then share a write.
func (c *Conn) Gather(send func()) {
	c.mu.Lock()
	c.out.holds++
	c.mu.Unlock()
	send()
	c.mu.Lock()
	c.out.holds--
	c.unlock()
}

// writeLoop runs until the output is sealed and empty, or a write fails.
func (c *Conn) writeLoop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		for len(c.out.Data) == 0 {
			if c.out.sealed {
				return
			}
			c.writable.Wait()
		}
		data, box := c.out.Data, c.out.box
		c.out.Data, c.out.box = nil, nil
		c.out.round++
		c.pump()
		ready := c.takeStarved()
		c.mu.Unlock()

		c.progress.Broadcast()
		for _, l := range ready {
			l.producer.Ready()
		}
		c.writing.Store(true)
		_, err := c.socket.Write(data)
		c.writing.Store(false)
		c.wrote.Store(true)
		*box = data
		outputBuffers.Put(box)

		c.mu.Lock()
		if err != nil {
			c.out.sealed, c.out.Data = true, nil
			c.stopLocked(err)
		}
	}
}

// flushAndStop sends what has gathered, for a short while, and ends the writer.
func (c *Conn) flushAndStop(writerDone <-chan struct{}) {
	c.mu.Lock()
	c.out.sealed = true
	c.mu.Unlock()
	c.writable.Signal()
	select {
	case <-writerDone:
	case <-time.After(closeTimeout):
		_ = c.socket.Close() // the peer reads nothing
		<-writerDone
	}
}
