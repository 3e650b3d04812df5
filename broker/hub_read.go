package broker

import (
	"context"
	"fmt"
	"math"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

const (
	// readAheadBytes is about the most that a reader holds, twice over. Many readers
	// share allReadAheadBytes instead, though each may hold one chunk.
	readAheadBytes    = 512 << 10
	allReadAheadBytes = 256 << 20
	// maxFetches bounds a namespace's reads of logs at once, since a chunk may be one huge event.
	maxFetches = 16
)

func (b *Broker) readAhead() int { return min(readAheadBytes, allReadAheadBytes/max(b.readers, 1)) }

// Position is where a reader starts: with the first event that is at or beyond
// it, or with the oldest if that has gone. The zero Position is the start.
type Position struct {
	axis  axis
	value int64
	atEnd bool
}

// AtEnd is the position of the next event to arrive.
func AtEnd() Position { return Position{atEnd: true} }

// AtSequence is the position of a sequence number.
func AtSequence(sequence int64) Position { return Position{axis: bySequence, value: sequence} }

// AtOffset is the position of an offset.
func AtOffset(offset int64) Position { return Position{axis: byOffset, value: offset} }

// AtTime is the position of a time, which may be in the future.
func AtTime(t time.Time) Position { return Position{axis: byTime, value: t.UnixMilli()} }

// After returns the position just beyond p.
func (p Position) After() Position {
	p.value = min(p.value, math.MaxInt64-1) + 1
	return p
}

// Event is a message and its place, which is also in its Stamp.
type Event struct {
	message.Message
	Offset int64
}

// ReadOptions say what a Reader reads.
type ReadOptions struct {
	Partition int
	From      Position
	// Group is a consumer group's name, or "" for a reader that is in none.
	Group string
	// Epoch, if set, makes the reader its group's only one in the partition. It
	// ends the others with fault.Stolen, unless one has a higher epoch.
	Epoch *int64
}

// Reader reads one partition in order. Read is for one goroutine at a time.
type Reader struct {
	partition *partition // fixed, as are the next three
	group     *consumerGroup
	epoch     *int64
	changed   chan struct{}

	// Read's own.
	from    Position // what comes before it is passed over
	held    []chunk  // of which the first may be partly read
	event   Event
	last    Place
	counted int // events that have been read and are not yet in the counters

	// Guarded by Broker.mu.
	err         error
	located     bool
	cursor      int64   // once located, where the first chunk starts that is neither held nor queued
	queue       []chunk // straight from their commits
	queuedBytes int
	reached     int64 // the sequence number before which all has been read
}

// Open returns a reader, which must be closed. It does not wait.
func (h *EventHub) Open(options ReadOptions) (*Reader, error) {
	p, err := h.partition(options.Partition)
	if err != nil {
		return nil, err
	}
	r := &Reader{partition: p, epoch: options.Epoch, from: options.From, changed: make(chan struct{}, 1)}
	err = h.entity.stage(nil, func() error {
		if err := p.checkOpen(r.from); err != nil {
			return err
		}
		if r.from.atEnd {
			r.from = AtSequence(p.stored.end[bySequence] + 1)
		}
		// Known at once where it can be, so that a reader of new events never needs the store.
		if r.from.value > p.stored.end[r.from.axis] {
			r.moveTo(p.stored.end[bySequence] + 1)
		}
		if options.Group != "" {
			if err := r.join(options.Group); err != nil {
				return err
			}
		}
		p.readers[r] = struct{}{}
		h.entity.b.readers++
		h.entity.noteAccess()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (h *EventHub) checkRead() error {
	if e := h.entity; !e.settings.Load().Status.takesReceives() {
		return fault.New(fault.Disabled, "hub %s is disabled for receiving; set its status to Active", e.path)
	}
	return nil
}

func (p *partition) checkOpen(from Position) error {
	if len(p.readers) >= MaxReaders {
		return fault.New(fault.Quota, "partition %d of %s has its limit of %d readers; close some", p.index, p.hub.entity.path, MaxReaders)
	}
	if p.hub.entity.b.readers >= MaxAllReaders {
		return fault.New(fault.Quota, "the namespace has its limit of %d readers of hubs; close some", MaxAllReaders)
	}
	if err := p.checkReached(from); err != nil {
		return err
	}
	return p.hub.checkRead()
}

// checkReached refuses a position that no event has led to, such as a checkpoint
// from another hub. To wait for it would be to pass over events in silence.
func (p *partition) checkReached(at Position) error {
	if at.axis == byTime || at.value <= p.stored.end[at.axis]+1 {
		return nil
	}
	return fault.New(fault.Invalid, "that position is beyond the end of partition %d of %s, whose last event has sequence number %d and offset %d; choose an earlier one",
		p.index, p.hub.entity.path, p.stored.end[bySequence], p.stored.lastOffset)
}

func (r *Reader) moveTo(sequence int64) {
	r.located, r.cursor, r.reached = true, sequence, sequence
}

// Changed gets a value when Read may have something new: events, or an error.
func (r *Reader) Changed() <-chan struct{} { return r.changed }

func (r *Reader) signal() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// offer spares a reader that keeps up the trip to the store.
func (r *Reader) offer(chunks []chunk) {
	room := r.partition.hub.entity.b.readAhead()
	for _, c := range chunks {
		if !r.located || r.cursor != c.sequence || r.queuedBytes >= room {
			break
		}
		r.queue, r.queuedBytes, r.cursor = append(r.queue, c), r.queuedBytes+len(c.frames), r.cursor+c.count
	}
	r.signal()
}

// Read gives visit up to count events, and stops after one for which it returns
// false. It does not wait for events, and gives none only if count is 0 or it
// has reached the end. An Event is valid only during the call, but its bytes never change.
func (r *Reader) Read(ctx context.Context, count int, visit func(*Event) bool) (read int, err error) {
	for {
		if err := r.fill(ctx, count); err != nil || len(r.held) == 0 || count == 0 {
			return 0, err
		}
		if read, err = r.visitHeld(count, visit); read > 0 || err != nil {
			r.counted += read
			return read, err
		}
	}
}

// Last returns the partition's last event as of the latest Read.
func (r *Reader) Last() Place { return r.last }

// Next returns the sequence number at which another reader would go on from
// the latest Read, if that asked for any events.
func (r *Reader) Next() int64 {
	b := r.partition.hub.entity.b
	b.mu.Lock()
	defer b.mu.Unlock()
	r.account()
	return r.reached
}

// account brings what Read has done under the lock.
func (r *Reader) account() {
	r.partition.hub.entity.counters.Delivered += uint64(r.counted)
	switch r.counted = 0; {
	case len(r.held) > 0:
		r.reached = r.held[0].sequence
	case len(r.queue) > 0:
		r.reached = r.queue[0].sequence
	default:
		r.reached = r.cursor
	}
}

// fill sees that r holds a chunk, unless it is at the end or no event is wanted.
func (r *Reader) fill(ctx context.Context, count int) error {
	p, e := r.partition, r.partition.hub.entity
	var (
		fetched []chunk
		sought  *point
		missing int64 = -1 // a chunk that the store did not have
	)
	for {
		if err := e.enter(); err != nil {
			return err
		}
		if sought != nil {
			r.moveTo(sought[bySequence] + 1)
		}
		if len(fetched) > 0 {
			r.held, r.cursor = fetched, fetched[len(fetched)-1].end()[bySequence]+1
		}
		r.catchUp()
		x, located, cursor, room, err := p.extent(), r.located, r.cursor, e.b.readAhead(), r.err
		e.b.leave()

		switch fetched, sought = nil, nil; {
		case err != nil || len(r.held) > 0 || count == 0 || located && cursor > x.end[bySequence]:
			return err
		case !located:
			sought = new(point)
			*sought, err = x.seek(ctx, r.from.axis, r.from.value)
		case cursor == missing:
			err = r.errDamaged(cursor)
		default:
			if fetched, err = x.fetch(ctx, cursor, count, room); len(fetched) == 0 || fetched[0].sequence != cursor {
				fetched, missing = nil, cursor // only right if retention has moved on
			}
		}
		if err != nil {
			return err
		}
	}
}

// catchUp takes the queued chunks if none is held, and passes over what retention has removed.
func (r *Reader) catchUp() {
	p := r.partition
	first := p.trimmed[bySequence] + 1
	dropGone := func() {
		for len(r.held) > 0 && r.held[0].sequence < first {
			r.held = r.held[1:]
		}
	}
	if dropGone(); len(r.held) == 0 {
		r.held, r.queue, r.queuedBytes = r.queue, nil, 0
		dropGone()
	}
	r.cursor, r.last = max(r.cursor, first), p.info().Last
	r.account()
}

func (r *Reader) visitHeld(count int, visit func(*Event) bool) (read int, _ error) {
	for more := true; more && read < count && len(r.held) > 0; {
		c := &r.held[0]
		at, f := point{c.sequence, c.offset, c.time}, fields{data: c.frames}
		frame := f.frame()
		if f.short {
			return read, r.errDamaged(c.sequence)
		}
		if at[r.from.axis] >= r.from.value {
			if r.event.Decode(frame) != nil {
				return read, r.errDamaged(c.sequence)
			}
			r.event.Sequence, r.event.Offset, r.event.EnqueuedAt = c.sequence, c.offset, timeOf(c.time)
			more = visit(&r.event)
			read++
		}
		c.sequence, c.count, c.offset, c.frames = c.sequence+1, c.count-1, c.offset+int64(frameHeader+len(frame)), f.data
		if c.count == 0 {
			*c, r.held = chunk{}, r.held[1:]
		}
	}
	r.event.Reset()
	return read, nil
}

func (r *Reader) errDamaged(sequence int64) error {
	p := r.partition
	return fmt.Errorf("event %d of partition %d of %s: %w; restore the store from a backup", sequence, p.index, p.hub.entity.path, errDamagedRecord)
}

// Close ends r. No Read may be in progress.
func (r *Reader) Close() {
	b := r.partition.hub.entity.b
	b.lock()
	defer b.leave()
	r.account()
	r.evict(fault.New(fault.NotAllowed, "the reader is closed"))
}

func (r *Reader) evict(err error) {
	if r.err != nil {
		return
	}
	r.err, r.queue = err, nil
	delete(r.partition.readers, r)
	r.partition.hub.entity.b.readers--
	if r.group != nil {
		r.group.readers--
		r.partition.hub.forgetIfUnused(r.group)
	}
	r.signal()
}

func (h *EventHub) evictAll(err error) {
	for i := range h.partitions {
		for r := range h.partitions[i].readers {
			r.evict(err)
		}
	}
}
