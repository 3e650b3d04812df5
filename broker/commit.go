package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

const (
	// commitTimeout bounds the wait for a store that has stopped answering.
	commitTimeout = time.Minute
	// roomRetry is how often a disk that is too full is tried again.
	roomRetry = 250 * time.Millisecond
	// A group with overlapCallbacks has them run while the next is committed. For
	// fewer, that would cost more than it saves, and make groups smaller.
	overlapCallbacks = 256
)

// group is what the operations since the last commit began have staged.
type group struct {
	batch     store.Batch
	pieces    []store.Op // of large packs
	arena     []byte     // holds the batch's keys and small values
	callbacks []callback
	dirty     []*Entity // with pages or a counter to write
	drafts    []*draft
	dead      []*pack // that lost their last reference in this group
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
	g.arena, g.bytes, g.pieces = g.arena[:0], 0, nil
	g.callbacks, g.dirty, g.shrinks = emptied(g.callbacks), emptied(g.dirty), emptied(g.shrinks)
	g.drafts, g.dead = emptied(g.drafts), emptied(g.dead)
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
	b        *Broker
	cache    packCache
	notifier notifier
	err      error // the failure after which nothing is committed
}

func newCommitter(b *Broker) *committer {
	return &committer{b: b, cache: packCache{limit: b.config.Limits.CacheBytes}, notifier: notifier{b: b}}
}

func (c *committer) run() {
	defer close(c.b.done)
	spare := &group{}
	for g := c.seal(&group{}); g != nil; g = c.seal(g) {
		if c.err == nil {
			c.settle(g, c.write(g))
		}
		for _, d := range g.drafts {
			*d = draft{data: d.data[:0], slots: d.slots[:0]}
			c.b.drafts.put(d)
		}
		c.notifier.busy.Wait()
		if len(g.callbacks) < overlapCallbacks {
			c.notifier.notify(g, c.err)
			continue
		}
		committed, err := g, c.err
		c.notifier.busy.Go(func() { c.notifier.notify(committed, err) })
		g, spare = spare, g
	}
}

// seal waits for work and takes the current group in exchange for an empty one.
// It returns nil when the broker has stopped and nothing is left.
func (c *committer) seal(next *group) *group {
	b := c.b
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.group.empty() && b.err == nil {
		b.wake.Wait()
	}
	if b.group.empty() { // the last callbacks may yet give messages back
		b.mu.Unlock()
		c.notifier.busy.Wait()
		b.mu.Lock()
	}
	if b.group.empty() {
		b.failed = true
		return nil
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

// write reads the bodies that g hands out, and commits: both at once, unless the
// commit changes what is read.
func (c *committer) write(g *group) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	c.keepHot(g)
	r := c.findReads(g)
	if len(r.packs) == 0 || len(g.batch.Ops) == 0 || len(g.shrinks) > 0 || slices.ContainsFunc(g.dead, func(p *pack) bool { return p.wanted }) {
		if err := c.fetch(ctx, g, r); err != nil {
			return err
		}
		return c.store(ctx, g)
	}
	fetched := make(chan error, 1)
	go func() { fetched <- c.fetch(ctx, g, r) }()
	return errors.Join(c.store(ctx, g), <-fetched)
}

func (c *committer) store(ctx context.Context, g *group) error {
	if err := c.writeAhead(ctx, g); err != nil || len(g.batch.Ops) == 0 {
		return err
	}
	return c.commit(ctx, &g.batch)
}

func (c *committer) commit(ctx context.Context, batch *store.Batch) error {
	batch.Fence(c.b.epochKey, c.b.epoch)
	// Sends are admitted with room to spare, but what is given back is not, and
	// others may fill the disk. Memory cannot go back, so the group waits for room.
	for {
		err := c.b.config.Store.Commit(ctx, batch)
		if !errors.Is(err, fault.Quota) || ctx.Err() != nil || c.b.Err() != nil {
			return err
		}
		time.Sleep(roomRetry)
	}
}

// settle records the outcome of g's commit.
func (c *committer) settle(g *group, err error) {
	b := c.b
	b.lock()
	defer b.leave()
	b.pending -= g.bytes
	if err != nil {
		b.failStore(err)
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

func (b *Broker) failStore(cause error) {
	b.config.Logger.Error("the broker stops because its store failed", "error", cause)
	b.fail(fault.New(fault.Unavailable,
		"the store of namespace %s failed (%w), so the last operations may or may not have taken effect; try again",
		b.config.Namespace, cause))
}

// notifier runs the callbacks of committed groups, one group at a time.
type notifier struct {
	b          *Broker
	busy       sync.WaitGroup
	deliveries []Delivery
	err        error
}

// notify runs g's callbacks with the outcome of its commit, and empties it.
func (n *notifier) notify(g *group, err error) {
	n.err = cmp.Or(n.err, err)
	for _, callback := range g.callbacks {
		if callback.handout != nil {
			n.deliver(callback.handout)
		} else {
			callback.done(n.err)
		}
	}
	g.reset()
}
