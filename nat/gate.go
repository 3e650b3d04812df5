package nat

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// maxProbing is how many attempts an agent behind a steady NAT probes for at once.
const maxProbing = 16

// gate bounds how many attempts discover and punch at once, by what the NAT was
// last seen to be. Behind a counting NAT they go one at a time, or each would
// use up the ports that the others predicted. Behind a random one each needs
// hundreds of sockets.
type gate struct {
	queue *semaphore.Weighted // held while waiting for room, so that weights are fresh
	room  *semaphore.Weighted

	mu   sync.Mutex // guards kind and every pass's weight
	kind Kind
}

func newGate() *gate {
	return &gate{queue: semaphore.NewWeighted(1), room: semaphore.NewWeighted(maxProbing), kind: Counting}
}

func weightOf(kind Kind) int64 {
	switch kind {
	case Counting:
		return maxProbing
	case Random:
		return maxProbing / 2
	default:
		return 1
	}
}

// pass is one attempt's share of the room.
type pass struct {
	gate   *gate
	weight int64
}

func (g *gate) enter(ctx context.Context) (*pass, error) {
	if err := g.queue.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.queue.Release(1)
	// The first unit comes once the attempt that holds them all has learnt the kind.
	if err := g.room.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	g.mu.Lock()
	weight := weightOf(g.kind)
	g.mu.Unlock()
	if err := g.room.Acquire(ctx, weight-1); err != nil {
		g.room.Release(1)
		return nil, err
	}
	return &pass{g, weight}, nil
}

// learn records the NAT's kind and gives back room that it makes needless.
func (p *pass) learn(kind Kind) {
	p.gate.mu.Lock()
	p.gate.kind = kind
	p.gate.mu.Unlock()
	p.shrink(weightOf(kind))
}

// leave may be called more than once.
func (p *pass) leave() { p.shrink(0) }

func (p *pass) shrink(weight int64) {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	if weight < p.weight {
		p.gate.room.Release(p.weight - weight)
		p.weight = weight
	}
}
