package broker

import (
	"bytes"
	"container/list"
	"context"
	"encoding/binary"
	"fmt"
)

// packCache keeps the data of the packs that were last written or read. It is
// the committer's.
type packCache struct {
	limit, bytes int64
	packs        list.List // the oldest first
}

func (c *packCache) add(p *pack) {
	p.cached = c.packs.PushBack(p)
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

// fetch gives every handout of g its bytes, and stages g's shrunk packs.
func (c *committer) fetch(ctx context.Context, g *group) error {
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
	if err := c.readPacks(ctx, g); err != nil {
		return err
	}
	for _, callback := range g.callbacks {
		if h := callback.handout; h != nil {
			if err := h.resolve(); err != nil {
				return err
			}
		}
	}
	for _, order := range g.shrinks {
		key := g.cut(c.b.keys.numbered(g.arena, areaPacks, order.pack.id))
		g.batch.Delete(key) // which tells the store that there is space to give back
		g.batch.Put(key, order.apply())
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

// readPacks brings the packs that g needs into the cache, in one round trip.
func (c *committer) readPacks(ctx context.Context, g *group) error {
	var (
		packs []*pack
		keys  [][]byte
	)
	want := func(p *pack) {
		if p != nil && p.data == nil && !p.wanted {
			p.wanted = true
			packs, keys = append(packs, p), append(keys, g.cut(c.b.keys.numbered(g.arena, areaPacks, p.id)))
		}
	}
	for _, callback := range g.callbacks {
		if h := callback.handout; h != nil {
			for i := range h.items {
				want(h.items[i].body.pack)
				want(h.items[i].extra().patch.pack)
			}
		}
	}
	for _, order := range g.shrinks {
		want(order.pack)
	}
	if len(keys) == 0 {
		return nil
	}
	values, err := c.b.config.Store.GetMany(ctx, keys)
	if err != nil {
		return err
	}
	for i, p := range packs {
		p.wanted, p.data = false, values[i]
		if err := p.findFrames(); err != nil {
			return err
		}
		c.cache.add(p)
	}
	return nil
}

func (p *pack) damaged() error { return fmt.Errorf("pack %d is missing or damaged", p.id) }

// findFrames sets the offsets of p's slots from its data.
func (p *pack) findFrames() error {
	offset := 0
	for i := range p.slots {
		if offset+frameHeader > len(p.data) {
			return p.damaged()
		}
		p.slots[i].offset = uint32(offset)
		offset += frameHeader + int(binary.BigEndian.Uint32(p.data[offset:]))
	}
	if offset > len(p.data) {
		return p.damaged()
	}
	return nil
}

func (p *pack) frame(slot int) []byte {
	data := p.data[p.slots[slot].offset:]
	size := frameHeader + binary.BigEndian.Uint32(data)
	return data[:size:size]
}

// frame returns the bytes of r, whose pack is in memory, or nil for no ref.
func (r ref) frame() ([]byte, error) {
	if r.pack == nil {
		return nil, nil
	}
	frame := r.pack.frame(int(r.slot))
	if len(frame) != int(r.size) {
		return nil, r.pack.damaged()
	}
	return frame, nil
}

func (s shrink) apply() []byte {
	var data []byte
	for i := range s.pack.slots {
		if s.live&(1<<i) != 0 {
			data = append(data, s.pack.frame(i)...)
		} else {
			data = binary.BigEndian.AppendUint32(data, 0)
		}
	}
	return data
}
