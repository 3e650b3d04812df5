package datagram

import (
	"io"
	"sync"
	"sync/atomic"

	"example.com/halfway/internal/wait"
)

const (
	// MaxQueued bounds the bytes that wait in one flow.
	MaxQueued = 1 << 20
	// MaxBacklog bounds those of all flows that share a Backlog. Past half of it a
	// flow may queue only fairShare, so that stalled flows do not stop the others.
	MaxBacklog = 64 << 20
	fairShare  = 4 << 10

	keptBuffer = 16 << 10 // a queue lets go of a larger one
)

// Backlog is shared by queues. The zero Backlog is ready.
type Backlog struct {
	bytes, dropped atomic.Int64
}

// Dropped counts the datagrams that found no room.
func (b *Backlog) Dropped() int64 { return b.dropped.Load() }

// Queue holds one flow's datagrams until its stream takes them.
type Queue struct {
	backlog *Backlog
	wake    chan struct{} // holds one token for Drain

	mu      sync.Mutex
	pending []byte // framed
	closed  bool
}

// NewQueue returns an empty queue. Call Drain or Discard.
func NewQueue(backlog *Backlog) *Queue { return &Queue{backlog: backlog, wake: make(chan struct{}, 1)} }

// Push copies a datagram of at most MaxSize, or drops it. It does not block.
func (q *Queue) Push(datagram []byte) {
	size, all := lengthSize+len(datagram), q.backlog.bytes.Load()
	q.mu.Lock()
	defer q.mu.Unlock()
	if queued := len(q.pending) + size; q.closed || queued > MaxQueued || all > MaxBacklog || all > MaxBacklog/2 && queued > fairShare {
		q.backlog.dropped.Add(1)
		return
	}
	q.pending = appendFrame(q.pending, datagram)
	q.backlog.bytes.Add(int64(size))
	wait.Nudge(q.wake)
}

// Close makes Drain return once it has written what is queued.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	wait.Nudge(q.wake)
}

// Discard closes the queue and drops what it holds.
func (q *Queue) Discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.backlog.bytes.Add(int64(-len(q.pending)))
	q.pending, q.closed = nil, true
	wait.Nudge(q.wake)
}

// Drain writes the datagrams, as many at once as are waiting, until the queue is
// closed or a write fails.
func (q *Queue) Drain(stream io.Writer) (err error) {
	defer q.Discard()
	var batch []byte
	for closed := false; !closed && err == nil; {
		<-q.wake
		q.mu.Lock()
		batch, q.pending, closed = q.pending, batch[:0], q.closed
		q.mu.Unlock()
		_, err = stream.Write(batch)
		if q.backlog.bytes.Add(int64(-len(batch))); cap(batch) > keptBuffer {
			batch = nil
		}
	}
	return err
}
