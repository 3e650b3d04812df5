package oneway

import (
	"sync/atomic"
	"time"

	"example.com/halfway/internal/wait"
)

const (
	// MaxBacklog is how far a listener may fall behind a sender, in bytes.
	MaxBacklog = 4 << 20
	// Patience is how long a sender with a full backlog waits for a listener that
	// has stopped, or is behind the others. Then its oldest messages are dropped.
	Patience = 2 * time.Second

	maxHeld       = 256 << 20
	chunkOverhead = 64
)

// Account is shared by the senders of one agent, or of one namespace on a node. It
// bounds their memory. The zero Account is ready.
type Account struct {
	// Sent counts messages, and Dropped their copies that a listener did not confirm.
	Sent, Dropped atomic.Int64

	held atomic.Int64
}

// chunk is whole messages, encoded. The backlogs of all listeners share it.
type chunk struct {
	encoded []byte
	count   int
	holders int
}

func (c *chunk) weight() int { return cap(c.encoded) + chunkOverhead }

// backlog is what has yet to be written to a multicast listener, or to any of a
// one-way endpoint's. Its Sender's mutex guards it.
type backlog struct {
	account *Account
	chunks  []*chunk
	weight  int
	wake    chan struct{} // holds one token; the feeds that wait for it take turns
	skipped int           // dropped, and not yet told to a listener
	// waited is how long the sender has waited since the backlog was last empty.
	waited time.Duration
}

func newBacklog(account *Account) *backlog {
	return &backlog{account: account, wake: make(chan struct{}, 1)}
}

func (b *backlog) full() bool { return b.weight >= MaxBacklog }

func (b *backlog) signal() {
	wait.Nudge(b.wake)
}

// push returns how many messages it dropped to make room.
func (b *backlog) push(c *chunk) (dropped int) {
	for b.full() {
		dropped += b.pop().count
	}
	if c.holders++; c.holders == 1 {
		b.account.held.Add(int64(c.weight()))
	}
	b.chunks, b.weight, b.skipped = append(b.chunks, c), b.weight+c.weight(), b.skipped+dropped
	b.signal()
	return dropped
}

func (b *backlog) pop() *chunk {
	c := b.chunks[0]
	b.chunks[0] = nil
	if b.chunks, b.weight = b.chunks[1:], b.weight-c.weight(); len(b.chunks) == 0 {
		b.waited = 0
	}
	if c.holders--; c.holders == 0 {
		b.account.held.Add(int64(-c.weight()))
	}
	return c
}

// take appends the next batch to batch.
func (b *backlog) take(batch []*chunk) []*chunk {
	for size := 0; len(b.chunks) > 0 && (size == 0 || size+len(b.chunks[0].encoded) <= batchSize); {
		c := b.pop()
		batch, size = append(batch, c), size+len(c.encoded)
	}
	if len(b.chunks) > 0 {
		b.signal()
	}
	return batch
}

func (b *backlog) clear() (dropped int) {
	for len(b.chunks) > 0 {
		dropped += b.pop().count
	}
	return dropped
}
