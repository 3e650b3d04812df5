package broker

import (
	"context"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// commitTimeout bounds the wait for a store that has stopped answering.
const commitTimeout = time.Minute

// group is what the operations since the last commit began have staged.
type group struct {
	batch     store.Batch
	arena     []byte // holds the batch's keys and small values
	callbacks []callback
	dirty     []*Entity // with pages or a counter to write
	fresh     []*pack   // begun in this group
	dead      []*pack   // that lost their last reference in this group
	shrinks   []shrink
	bytes     int64 // its part of Broker.pending
}

// callback has one of its fields set.
type callback struct {
	done    func(error)
	handout *handout
}

func (g *group) empty() bool {
	return len(g.callbacks)+len(g.batch.Ops)+len(g.dirty)+len(g.dead)+len(g.shrinks) == 0
}

// cut takes the arena with something appended, and returns that something.
func (g *group) cut(grown []byte) []byte {
	added := grown[len(g.arena):len(grown):len(grown)]
	g.arena = grown
	return added
}

func (g *group) reset() {
	const keptOps = 16 << 10 // a larger group was a burst, whose memory goes back
	if len(g.batch.Ops) > keptOps {
		*g = group{}
		return
	}
	g.batch.Reset()
	g.arena, g.bytes = g.arena[:0], 0
	g.callbacks, g.dirty, g.shrinks = emptied(g.callbacks), emptied(g.dirty), emptied(g.shrinks)
	g.fresh, g.dead = emptied(g.fresh), emptied(g.dead)
}

// emptied returns s for reuse, keeping nothing alive.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// after has done called, if it is not nil, once all that is staged is on disk.
func (b *Broker) after(done func(error)) {
	if done != nil {
		b.group.callbacks = append(b.group.callbacks, callback{done: done})
	}
}

// weigh counts staged bytes, so that a group stays within store.MaxBatchSize.
func (b *Broker) weigh(bytes int) {
	b.group.bytes += int64(bytes)
	b.pending += int64(bytes)
}

func (b *Broker) congested() bool { return b.pending >= b.config.Limits.PendingBytes }

func errCongested() error {
	return fault.New(fault.Busy, "messages are arriving faster than the store can write them; slow down and try again")
}

// committer is the state of the goroutine that commits a broker's groups.
type committer struct {
	b          *Broker
	cache      packCache
	deliveries []Delivery
	err        error // the failure after which nothing is committed
}

func newCommitter(b *Broker) *committer {
	return &committer{b: b, cache: packCache{limit: b.config.Limits.CacheBytes}}
}

func (c *committer) run() {
	defer close(c.b.done)
	for g := c.seal(&group{}); g != nil; g = c.seal(g) {
		if c.err == nil {
			c.settle(g, c.write(g))
		}
		for _, callback := range g.callbacks {
			if callback.handout != nil {
				c.deliver(callback.handout)
			} else {
				callback.done(c.err)
			}
		}
		g.reset()
	}
}

// seal waits for work and takes the current group in exchange for an empty one.
// It returns nil when the broker has stopped and nothing is left.
func (c *committer) seal(next *group) *group {
	b := c.b
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.group.empty() {
		if b.err != nil {
			b.failed = true
			return nil
		}
		b.wake.Wait()
	}
	if b.failed {
		c.err = b.err
	}
	g := b.group
	b.group = next
	for _, e := range g.dirty {
		e.writeRecords(g)
	}
	b.sealPacks(g)
	for _, callback := range g.callbacks {
		if h := callback.handout; h != nil && h.receiver != nil {
			h.receiver.handout = nil
		}
	}
	return g
}

// write reads the bodies that g hands out, which its batch may delete, and commits.
func (c *committer) write(g *group) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	if err := c.fetch(ctx, g); err != nil {
		return err
	}
	if len(g.batch.Ops) == 0 {
		return nil
	}
	g.batch.Fence(c.b.epochKey, c.b.epoch)
	return c.b.config.Store.Commit(ctx, &g.batch)
}

// settle records the outcome of g's commit.
func (c *committer) settle(g *group, err error) {
	b := c.b
	b.lock()
	defer b.leave()
	b.pending -= g.bytes
	if err != nil {
		c.fail(err)
	}
	if b.checkLease(); b.failed {
		c.err = b.err
		return
	}
	for _, callback := range g.callbacks {
		if h := callback.handout; h != nil {
			h.loaded()
		}
	}
	starved := b.starved
	b.starved = nil
	for _, r := range starved {
		r.starved = false
		r.feed()
	}
}

func (c *committer) fail(cause error) {
	b := c.b
	b.config.Logger.Error("the broker stops because its store failed", "error", cause)
	b.fail(fault.New(fault.Unavailable,
		"the store of namespace %s failed (%w), so the last operations may or may not have taken effect; try again",
		b.config.Namespace, cause))
	c.err = b.err
}
