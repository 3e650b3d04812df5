package broker

import (
	"crypto/sha256"
	"time"

	"example.com/halfway/broker/message"
)

// duplicateCost is charged for each remembered id: about the memory it takes.
const duplicateCost = 80

// digest stands for a message id. The zero digest is none.
type digest [16]byte

func digestOf(m *message.Message, partitioned bool) digest {
	var room [4 * MaxIDLength]byte
	text := appendText(room[:0], m.ID.String())
	if partitioned {
		text = append(text, m.PartitionKey.String()...)
	}
	sum := sha256.Sum256(text)
	return digest(sum[:len(digest{})])
}

// duplicates remembers the ids that an entity has taken within its window.
type duplicates struct {
	seen  map[digest]int64
	order fifo[sighting]
}

type sighting struct {
	id digest
	at int64
}

// deadline is when there is something to forget. It is late, to forget in bulk.
func (d *duplicates) deadline(window time.Duration) int64 {
	if d.order.len() == 0 {
		return 0
	}
	return d.order.first().at + (window + time.Second).Milliseconds()
}

// repeats reports whether id was taken within the window, and else records it.
func (e *Entity) repeats(id digest) bool {
	b, window := e.b, e.settings.Load().DuplicateWindow
	if at, ok := e.duplicates.seen[id]; ok && b.now-at < window.Milliseconds() {
		return true
	}
	s := sighting{id, b.now}
	e.remember(s)
	b.group.batch.Put(e.sightingKey(s), []byte{})
	e.arm(e.duplicates.deadline(window))
	return false
}

func (e *Entity) remember(s sighting) {
	if e.duplicates.seen == nil {
		e.duplicates.seen = map[digest]int64{}
	}
	e.duplicates.seen[s.id] = s.at
	e.duplicates.order.push(s)
	e.charge(duplicateCost)
}

func (e *Entity) sightingKey(s sighting) []byte {
	g := e.b.group
	return g.cut(append(appendInt(e.b.keys.record(g.arena, e.id, recordDuplicate), s.at), s.id[:]...))
}

func (e *Entity) forgetDuplicates() {
	d, limit := &e.duplicates, e.b.now-e.settings.Load().DuplicateWindow.Milliseconds()
	for n := 0; n < slice && d.order.len() > 0 && d.order.first().at <= limit; n++ {
		s := d.order.pop()
		if d.seen[s.id] == s.at {
			delete(d.seen, s.id)
		}
		e.charge(-duplicateCost)
		e.b.group.batch.Delete(e.sightingKey(s))
	}
	if d.order.len() == 0 {
		*d = duplicates{}
	}
}
