package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// The letters of the key layout in the description of EventHub.
const (
	areaLogs       = 'l'
	recordLog      = 'l'
	recordGroup    = 'g'
	recordProducer = 'p'
	logChunks      = 'e'
)

const (
	chunkBytes = 64 << 10 // exceeded only by a chunk of one event
	// A span ends with the chunk that brings it to either of these.
	spanBytes  = 16 << 10
	spanChunks = 32
)

// axis is one of the three measures that never fall along a log. The numbers are stored.
type axis byte

const (
	bySequence axis = 0
	byOffset   axis = 1
	byTime     axis = 2
)

// point lies between two chunks. On each axis it has the greatest value that
// comes before it: for the offset, that of the last byte.
type point [3]int64

func (p point) append(buf []byte) []byte {
	return appendInt(appendInt(appendInt(buf, p[bySequence]), p[byOffset]), p[byTime])
}

func (f *fields) point() point { return point{f.int(), f.int(), f.int()} }

// chunk is a run of events. Its frames never change once it is committed.
type chunk struct {
	sequence, count, offset, time int64
	frames                        []byte
}

func (c *chunk) end() point {
	return point{c.sequence + c.count - 1, c.offset + int64(len(c.frames)) - 1, c.time}
}

func (p *partition) key(buf []byte, letter byte, numbers ...int64) []byte {
	e := p.hub.entity
	buf = append(e.b.keys.numbered(buf, areaLogs, e.id), byte(p.index), letter)
	for _, n := range numbers {
		buf = appendInt(buf, n)
	}
	return buf
}

func (p *partition) recordKey(buf []byte, record byte) []byte {
	e := p.hub.entity
	return append(e.b.keys.record(buf, e.id, record), byte(p.index))
}

// putChunk stages the next chunk, and the span if that ends with it.
func (p *partition) putChunk(g *group, c *chunk) {
	g.batch.Put(g.cut(p.key(g.arena, logChunks, c.sequence, c.count, c.offset, c.time)), c.frames)
	end, head := c.end(), &p.head
	if head.chunks++; head.chunks < spanChunks && end[byOffset]-head.indexed[byOffset] < spanBytes {
		return
	}
	first := g.cut(appendInt(g.arena, head.indexed[bySequence]+1))
	for a, value := range end {
		g.batch.Put(g.cut(p.key(g.arena, byte(a), value, end[bySequence])), first)
	}
	head.indexed, head.chunks = end, 0
}

// cutTo stages the removal of all that comes before a point.
func (p *partition) cutTo(to point) {
	from, e := p.trimmed, p.hub.entity
	if p.trimmed = to; to[bySequence] == from[bySequence] {
		return
	}
	batch := &e.b.group.batch
	batch.DeleteRange(p.key(nil, logChunks, from[bySequence]+1), p.key(nil, logChunks, to[bySequence]+1))
	for a := range to {
		if from[bySequence] < p.head.indexed[bySequence] {
			batch.DeleteRange(p.key(nil, byte(a), max(from[a], 0)), p.key(nil, byte(a), to[a], to[bySequence]+1))
		}
	}
	e.counters.Expired += uint64(to[bySequence] - from[bySequence])
	e.charge(from[byOffset] - to[byOffset])
	p.dirty = true
	e.saveCounter()
}

// write stages what has changed in h's logs when g is sealed.
func (h *EventHub) write(g *group) {
	staged := h.staged
	h.staged = nil
	for i := range h.partitions {
		p := &h.partitions[i]
		if !p.dirty {
			continue
		}
		if p.dirty = false; staged != nil {
			for c := range staged.chunks[i] {
				p.putChunk(g, &staged.chunks[i][c])
			}
			staged.ends[i] = p.head
		}
		key := g.cut(p.recordKey(g.arena, recordLog))
		points := p.head.indexed.append(p.head.end.append(p.trimmed.append(g.arena)))
		g.batch.Put(key, g.cut(appendInt(appendInt(points, p.head.lastOffset), p.head.chunks)))
	}
}

// load reads one of h's records.
func (h *EventHub) load(record byte, key, value *fields) error {
	p, err := h.partition(int(key.byte()))
	switch {
	case err != nil:
		return errDamagedRecord
	case record == recordLog:
		p.trimmed = value.point()
		p.head = logEnd{end: value.point(), indexed: value.point(), lastOffset: value.int(), chunks: value.int()}
		p.stored = p.head
		h.entity.charge(p.info().Bytes)
	case record == recordProducer:
		p.loadProducer(key.int(), value)
	case record == recordGroup:
		var saved savedSeat
		if err := json.Unmarshal(value.data, &saved); err != nil {
			return err
		}
		h.install(saved.Group).seats[p.index] = saved.Seat
	default:
		return errDamagedRecord
	}
	return nil
}

// extent is the part of a log that was readable at one moment. Its methods
// read the store, so they run without the lock; retention may overtake them.
type extent struct {
	partition *partition
	trimmed   point
	logEnd
}

func (p *partition) extent() extent { return extent{p, p.trimmed, p.stored} }

func (x extent) store() store.Store { return x.partition.hub.entity.b.config.Store }

// scan visits the chunks that start from one sequence number up to another.
// Their frames are valid only during the call.
func (x extent) scan(ctx context.Context, from, to int64, visit func(chunk) bool) error {
	var problem error
	prefix := len(x.partition.key(nil, logChunks))
	start, end := x.partition.key(nil, logChunks, from), x.partition.key(nil, logChunks, min(to, x.end[bySequence])+1)
	err := x.store().Scan(ctx, start, end, func(key, frames []byte) bool {
		f := fields{data: key[prefix:]}
		c := chunk{f.int(), f.int(), f.int(), f.int(), frames}
		if f.short {
			problem = errDamagedRecord
		}
		return problem == nil && visit(c)
	})
	return x.failure(cmp.Or(err, problem))
}

func (x extent) failure(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.Unavailable, "cannot read partition %d of %s: %w; try again", x.partition.index, x.partition.hub.entity.path, err)
}

// seek returns the point before the first chunk that reaches a value on an
// axis, with that chunk's time, or else the end.
func (x extent) seek(ctx context.Context, a axis, value int64) (point, error) {
	if value > x.end[a] {
		return x.end, nil
	} else if value <= x.trimmed[a] {
		return x.trimmed, nil
	}
	first, last := x.indexed[bySequence]+1, x.end[bySequence]
	if value <= x.indexed[a] {
		start, end := x.partition.key(nil, byte(a), value), x.partition.key(nil, byte(a), x.indexed[a]+1)
		err := x.store().Scan(ctx, start, end, func(key, span []byte) bool {
			first, last = (&fields{data: span}).int(), (&fields{data: key[len(start):]}).int()
			return false
		})
		if err != nil {
			return point{}, x.failure(err)
		}
	}
	found := x.trimmed // if retention has just taken the span
	err := x.scan(ctx, max(first, x.trimmed[bySequence]+1), last, func(c chunk) bool {
		found = point{c.sequence - 1, c.offset - 1, c.time}
		return c.end()[a] < value
	})
	return found, err
}

// fetch returns chunks from a sequence number at which one starts, or from the
// oldest if that has gone: about count events, and one chunk or as many as fit in room.
func (x extent) fetch(ctx context.Context, from int64, count, room int) (chunks []chunk, err error) {
	fetches := x.partition.hub.entity.b.fetches
	select {
	case fetches <- struct{}{}:
		defer func() { <-fetches }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// An engine may read as far as the bound allows, however soon it is stopped.
	events, size := x.end[bySequence]-x.trimmed[bySequence], x.end[byOffset]-x.trimmed[byOffset]
	wanted := min(max(int64(count), spanChunks), 1+int64(room)/max(size/max(events, 1), 1))
	err = x.scan(ctx, from, from+wanted-1, func(c chunk) bool {
		if room -= len(c.frames); room >= 0 || chunks == nil {
			c.frames = bytes.Clone(c.frames)
			chunks = append(chunks, c)
		}
		return room > 0
	})
	return chunks, err
}

// frame takes a frame, and returns its message.
func (f *fields) frame() []byte {
	length := binary.BigEndian.Uint32(f.take(frameHeader))
	return f.take(min(int(length), len(f.data)+1))
}
