package broker

import (
	"cmp"
	"errors"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"example.com/halfway/internal/fault"
)

// ErrOutOfOrder marks the refusal of a batch that leaves a gap in its producer's numbers.
var ErrOutOfOrder = errors.New("number the events without gaps, or start as a new producer")

// Producer is a sender that numbers its events to one partition. The numbers
// go on from 0 after the greatest int32.
type Producer struct {
	ID int64
	// Epoch lets a producer take over from another with its ID and a lower epoch.
	Epoch int16
	Next  int32
}

// producerState is a producer's last batch.
type producerState struct {
	Producer        // as it sent that batch
	count    int32  // of events
	checksum uint32 // of their frames
	at       int64
}

func (s *producerState) following() int32 { return (s.Next + s.count) & math.MaxInt32 }

// NewProducer returns one with an ID of its own, which JavaScript can hold in a number.
func NewProducer() Producer { return Producer{ID: 1 + rand.Int64N(1<<53-1)} }

// Resume returns the producer with the given ID as a partition knows it, if it does.
func (h *EventHub) Resume(index int, id int64) (producer Producer, known bool) {
	if p, err := h.partition(index); err == nil {
		_ = h.entity.stage(nil, func() error { // a hub that has gone knows none
			if last := p.producers[id]; last != nil {
				producer, known = Producer{id, last.Epoch, last.following()}, true
			}
			return nil
		})
	}
	return producer, known
}

// numberBatch returns nil for a batch that has no producer.
func numberBatch(batch Batch, encoded *encodedBatch) (*producerState, error) {
	switch {
	case batch.Producer == nil || encoded.count == 0:
		return nil, nil
	case batch.Partition == AnyPartition || batch.Producer.Next < 0:
		return nil, fault.New(fault.Invalid, "an idempotent producer sends to one partition, and numbers its events from 0 up")
	}
	return &producerState{Producer: *batch.Producer, count: int32(encoded.count), checksum: crc32.ChecksumIEEE(encoded.runs[0].frames)}, nil
}

// admit reports whether a numbered batch is new, and if so stages its record.
func (p *partition) admit(next *producerState) (fresh bool, err error) {
	e := p.hub.entity
	switch last := p.producers[next.ID]; {
	case last == nil:
		p.makeRoomForProducer()
	case next.Epoch < last.Epoch:
		return false, fault.New(fault.Stolen, "producer %d has been taken over with the higher epoch %d; stop this one", next.ID, last.Epoch)
	case next.Next == last.Next && next.checksum == last.checksum:
		e.counters.Duplicates += uint64(next.count)
		return false, nil
	// A producer that gave up on a batch, not knowing that it had arrived, uses its numbers again.
	case next.Next != last.following() && next.Next != last.Next && next.Epoch == last.Epoch:
		return false, fault.New(fault.Invalid, "producer %d sent number %d where %d was due; %w", next.ID, next.Next, last.following(), ErrOutOfOrder)
	}
	next.at, p.producers[next.ID] = e.b.now, next
	g := e.b.group
	key, value := g.cut(p.producerKey(g.arena, next.ID)), g.arena
	for _, n := range [...]int64{int64(next.Epoch), int64(next.Next), int64(next.count), int64(next.checksum), next.at} {
		value = appendInt(value, n)
	}
	g.batch.Put(key, g.cut(value))
	return true, nil
}

func (p *partition) loadProducer(id int64, f *fields) {
	p.producers[id] = &producerState{Producer{id, int16(f.int()), int32(f.int())}, int32(f.int()), uint32(f.int()), f.int()}
}

func (p *partition) producerKey(buf []byte, id int64) []byte {
	return appendInt(p.recordKey(buf, recordProducer), id)
}

// makeRoomForProducer forgets, if it must, the one that has been silent longest.
func (p *partition) makeRoomForProducer() {
	if len(p.producers) < MaxProducers {
		return
	}
	oldest := slices.MinFunc(slices.Collect(maps.Values(p.producers)), func(a, b *producerState) int { return cmp.Compare(a.at, b.at) })
	delete(p.producers, oldest.ID)
	p.hub.entity.b.group.batch.Delete(p.producerKey(nil, oldest.ID))
}
