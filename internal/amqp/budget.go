package amqp

import "sync/atomic"

// What a session, and a link besides its attach frame, count towards a Budget.
const (
	sessionCost = 512
	linkCost    = 2 << 10
)

// Budget bounds the memory that some connections hold between them, in sessions,
// links, messages that are partly received, messages that wait to be sent, and
// what their handlers reserve. A link that would exceed it is closed in a way
// that makes its peer try again.
type Budget struct {
	Bytes int64
	used  atomic.Int64
}

// Reserve counts size bytes of the handler's own, and reports whether there was room for them.
func (c *Conn) Reserve(size int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.charge(size) == nil
}

// Release undoes Reserve.
func (c *Conn) Release(size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refund(size)
}

// charge counts size more bytes, unless there is no room for them. The caller holds c.mu.
func (c *Conn) charge(size int) *Error {
	if c.held += size; c.budget == nil || c.budget.used.Add(int64(size)) <= c.budget.Bytes {
		return nil
	}
	c.refund(size)
	return Errorf(DetachForced, "links and messages in transit take their limit of %d bytes of memory; try again, with fewer at once", c.budget.Bytes)
}

func (c *Conn) refund(size int) {
	if c.held -= size; c.budget != nil && size > 0 {
		c.budget.used.Add(-int64(size))
	}
}
