package broker

import (
	"container/list"
	"encoding/binary"
	"slices"
	"time"

	"example.com/halfway/broker/message"
)

const (
	packBytes   = 64 << 10
	packSlots   = 64 // the bits of shrink.live
	frameHeader = 4
	// A message of ownPackBytes or more has a pack to itself, and is not copied.
	ownPackBytes = packBytes / 2
	// shrinkDelay is how long a pack may stay more than half dead.
	shrinkDelay = 10 * time.Second
	// maxShrinks bounds the packs that one commit reads only to rewrite them.
	maxShrinks = 64
)

// pack is one value in the store: a frame for each slot, which is a length and
// an encoded message. The frame of a slot that was shrunk away has length 0.
type pack struct {
	id    uint64 // 0 for a buffer's message, which is never stored
	slots []slot
	// live and stored count the bytes that entries refer to, and those in the
	// store. A pack that was loaded is taken to have no dead bytes.
	live, stored uint32
	draft        *draft // while its group is open
	sparse       bool   // it is in Broker.sparse

	// These and slot.offset are the committer's once the pack's group is sealed.
	wanted bool
	data   []byte // nil unless cached
	cached *list.Element
}

// draft is a pack that is being filled. Its buffers are reused, since nobody
// knows how large the pack will be.
type draft struct {
	pack  *pack
	owner *Entity
	data  []byte
	slots []slot
	// hot says that the pack will be read soon, so the cache gets a copy. One at
	// the end of a backlog would only push out the packs at its head.
	hot bool
}

// bytes returns the value of d's pack. A large message is not copied into d.
func (d *draft) bytes() []byte {
	if len(d.data) == 0 {
		return d.pack.data
	}
	return d.data
}

type slot struct{ refs, offset uint32 }

// ref says where a frame is. The zero ref is none.
type ref struct {
	pack *pack
	size uint32
	slot uint8
}

// appendFrame appends m, whose Size is given, as a frame.
func appendFrame(buf []byte, m *message.Message, size int) []byte {
	return m.Append(binary.BigEndian.AppendUint32(slices.Grow(buf, frameHeader+size), uint32(size)))
}

func newFrame(m *message.Message) []byte { return appendFrame(nil, m, m.Size()) }

// keep stages a frame, for the caller to retain. A frame of ownPackBytes or more
// must never change afterwards; others are copied.
func (e *Entity) keep(frame []byte) ref {
	b, root := e.b, e.root()
	if e.volatile() {
		return ref{pack: &pack{slots: make([]slot, 1), data: slices.Clone(frame)}, size: uint32(len(frame))}
	}
	d := root.draft
	if len(frame) >= ownPackBytes {
		d = b.newDraft(root)
	} else if d == nil || len(d.slots) == packSlots || len(d.data)+len(frame) > packBytes {
		d = b.newDraft(root)
		root.draft = d
	}
	p := d.pack
	d.slots = append(d.slots, slot{offset: uint32(len(d.data))})
	if p.slots = d.slots; d == root.draft {
		d.data = append(d.data, frame...)
	} else {
		p.data = frame
	}
	p.stored += uint32(len(frame))
	b.weigh(len(frame))
	return ref{pack: p, size: uint32(len(frame)), slot: uint8(len(p.slots) - 1)}
}

func (b *Broker) newDraft(owner *Entity) *draft {
	b.lastPack++
	d := b.drafts.get()
	d.pack, d.owner = &pack{id: b.lastPack, draft: d}, owner
	b.group.drafts = append(b.group.drafts, d)
	return d
}

// expectRead makes sure that r's bytes stay in memory, if they are new.
func (r ref) expectRead() {
	if r.pack != nil && r.pack.draft != nil {
		r.pack.draft.hot = true
	}
}

// retain counts a reference from e, and charges for the bytes at the first.
func (e *Entity) retain(r ref) {
	if r.pack == nil {
		return
	}
	s := &r.pack.slots[r.slot]
	if s.refs++; s.refs == 1 {
		r.pack.live += r.size
		e.charge(int64(r.size))
	}
}

// release undoes retain.
func (e *Entity) release(r ref) {
	p, b := r.pack, e.b
	if p == nil {
		return
	}
	s := &p.slots[r.slot]
	if s.refs--; s.refs > 0 {
		return
	}
	p.live -= r.size
	e.charge(-int64(r.size))
	switch {
	case p.id == 0:
	case p.live == 0 && p.draft == nil:
		b.group.dead = append(b.group.dead, p)
	default:
		b.watchSparse(p)
	}
}

// sealPacks stages the writes of the packs that g began or emptied.
func (b *Broker) sealPacks(g *group) {
	for _, p := range g.dead {
		for piece := 0; piece == 0 || piece*pieceBytes < int(p.stored); piece++ {
			g.batch.Delete(g.cut(b.keys.piece(g.arena, p.id, piece)))
		}
	}
	for _, d := range g.drafts {
		p := d.pack
		p.draft, p.slots, d.owner.draft = nil, slices.Clone(p.slots), nil
		d.hot = d.hot || d.owner.charged < b.config.Limits.CacheBytes/2
		if p.live == 0 {
			g.dead = append(g.dead, p) // taken as soon as sent, so never written
			continue
		}
		g.putPack(b.keys, p.id, d.bytes())
	}
	g.shrinks = slices.DeleteFunc(g.shrinks, func(s shrink) bool { return s.pack.live == 0 })
}

// sparsePack is a pack that was more than half dead at some time.
type sparsePack struct {
	pack *pack
	due  int64
}

// shrink is an order to rewrite a pack with only the slots whose bit is set.
type shrink struct {
	pack *pack
	live uint64
}

func (b *Broker) watchSparse(p *pack) {
	if p.sparse || p.live >= p.stored/2 {
		return
	}
	// Most packs are emptied soon after they pass the half.
	for b.sparse.len() > 0 && b.sparse.first().pack.live == 0 {
		b.sparse.pop().pack.sparse = false
	}
	p.sparse = true
	b.sparse.push(sparsePack{p, b.now + shrinkDelay.Milliseconds()})
	if b.shrinkAt == nil {
		b.shrinkAt = time.AfterFunc(shrinkDelay, b.shrinkSparse)
	}
}

func (b *Broker) shrinkSparse() {
	if b.enter() != nil {
		return
	}
	defer b.leave()
	g := b.group
	for b.sparse.len() > 0 && b.sparse.first().due <= b.now && len(g.shrinks) < maxShrinks {
		p := b.sparse.pop().pack
		if p.sparse = false; p.live == 0 || p.draft != nil {
			continue
		}
		order := shrink{pack: p}
		for i := range p.slots {
			if p.slots[i].refs > 0 {
				order.live |= 1 << i
			}
		}
		p.stored = p.live
		g.shrinks = append(g.shrinks, order)
	}
	if b.sparse.len() == 0 {
		b.shrinkAt = nil
		return
	}
	const pause = 10 // milliseconds between rounds, which leaves the store to others
	b.shrinkAt.Reset(time.Duration(max(b.sparse.first().due-b.now, pause)) * time.Millisecond)
}
