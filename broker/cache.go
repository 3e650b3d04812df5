package broker

import (
	"bytes"
	"container/list"
	"context"
	"encoding/binary"
	"errors"
	"math"

	"example.com/halfway/internal/store"
)

// packCache keeps the data of the packs that were last written or read. It is
// the committer's.
type packCache struct {
	limit, bytes int64
	packs        list.List // the oldest first
}

func (c *packCache) add(p *pack) {
	if p.cached = c.packs.PushBack(p); int64(cap(p.data)) > c.limit/2 {
		c.packs.MoveToFront(p.cached) // or it would push all the others out
	}
	c.bytes += int64(cap(p.data))
}

func (c *packCache) drop(p *pack) {
	if p.cached != nil {
		c.packs.Remove(p.cached)
		c.bytes -= int64(cap(p.data))
	}
	p.data, p.cached = nil, nil
}

func (c *packCache) trim() {
	for c.bytes > c.limit {
		c.drop(c.packs.Front().Value.(*pack))
	}
}

// keepHot caches the new packs that will be read soon.
func (c *committer) keepHot(g *group) {
	for _, d := range g.drafts {
		switch p := d.pack; {
		case !d.hot:
			p.data = nil
		case p.data == nil:
			p.data = bytes.Clone(d.data)
			fallthrough
		default:
			c.cache.add(p)
		}
	}
}

// fetch reads packs, gives every handout of g its bytes, and stages g's shrunk packs.
func (c *committer) fetch(ctx context.Context, g *group, r reads) error {
	for _, large := range r.large {
		if err := c.readPieces(ctx, large); err != nil {
			return err
		}
	}
	if err := c.readWhole(ctx, r.packs, r.keys); err != nil {
		return err
	}
	for _, callback := range g.callbacks {
		if h := callback.handout; h != nil {
			h.resolve()
		}
	}
	for _, order := range g.shrinks {
		if data := order.apply(); data != nil {
			key := g.cut(c.b.keys.numbered(g.arena, areaPacks, order.pack.id))
			g.batch.Delete(key) // which tells the store that there is space to give back
			g.batch.Put(key, data)
		}
	}
	for _, order := range g.shrinks { // apart, since a slow group may have a pack twice
		c.cache.drop(order.pack)
	}
	for _, p := range g.dead {
		c.cache.drop(p)
	}
	c.cache.trim()
	return nil
}

// reads are the packs that a group needs and the cache lacks.
type reads struct {
	packs []*pack // in one piece
	keys  [][]byte
	large []ref
}

func (c *committer) findReads(g *group) (r reads) {
	want := func(frame ref) {
		p := frame.pack
		if p == nil || p.data != nil || p.wanted {
			return
		}
		if p.wanted = true; frame.size > pieceBytes {
			r.large = append(r.large, frame)
		} else {
			r.packs, r.keys = append(r.packs, p), append(r.keys, g.cut(c.b.keys.numbered(g.arena, areaPacks, p.id)))
		}
	}
	for _, callback := range g.callbacks {
		if h := callback.handout; h != nil {
			for i := range h.items {
				want(h.items[i].body)
				want(h.items[i].extra().patch)
			}
		}
	}
	for _, order := range g.shrinks {
		want(ref{pack: order.pack})
	}
	return r
}

// readWhole takes one round trip, unless it must search for damage.
func (c *committer) readWhole(ctx context.Context, packs []*pack, keys [][]byte) error {
	if len(keys) == 0 {
		return nil
	}
	values, err := c.b.config.Store.GetMany(ctx, keys)
	switch half := len(keys) / 2; {
	case errors.Is(err, store.ErrDamaged) && half > 0:
		return errors.Join(c.readWhole(ctx, packs[:half], keys[:half]), c.readWhole(ctx, packs[half:], keys[half:]))
	case errors.Is(err, store.ErrDamaged):
		values = [][]byte{nil}
	case err != nil:
		return err
	}
	for i, p := range packs {
		c.loaded(p, values[i])
	}
	return nil
}

// noFrame is the offset of a slot that lies beyond the damage in its pack.
const noFrame = math.MaxUint32

// loaded caches what the store had for p, which may be nothing.
func (c *committer) loaded(p *pack, data []byte) {
	if p.wanted, p.data = false, data; data == nil {
		p.data = []byte{}
	}
	offset := 0
	for i := range p.slots {
		start := offset
		if offset += frameHeader; offset <= len(data) {
			offset += int(binary.BigEndian.Uint32(data[start:]))
		}
		if p.slots[i].offset = uint32(start); offset > len(data) {
			p.slots[i].offset = noFrame
		}
	}
	c.cache.add(p)
}

// frame returns nil if the slot is damaged.
func (p *pack) frame(slot int) []byte {
	if p.slots[slot].offset == noFrame {
		return nil
	}
	data := p.data[p.slots[slot].offset:]
	size := frameHeader + binary.BigEndian.Uint32(data)
	return data[:size:size]
}

// frame returns the bytes of r, whose pack is in memory; or nil for no ref, and
// for one that is damaged.
func (r ref) frame() []byte {
	if r.pack == nil {
		return nil
	}
	if frame := r.pack.frame(int(r.slot)); len(frame) == int(r.size) {
		return frame
	}
	return nil
}

// apply returns the shrunk pack, or nil for a damaged one, which stays as it is.
func (s shrink) apply() (data []byte) {
	for i := range s.pack.slots {
		switch frame := s.pack.frame(i); {
		case s.live&(1<<i) == 0:
			data = binary.BigEndian.AppendUint32(data, 0)
		case frame == nil:
			return nil
		default:
			data = append(data, frame...)
		}
	}
	return data
}
