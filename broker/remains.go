package broker

import (
	"maps"
	"slices"

	"github.com/google/btree"

	"example.com/halfway/internal/store"
)

// remains are what a deleted entity held. The deletion itself is one short
// operation, which leaves the entity's index in the store with a mark on it.
// The bytes are then released in slices, and the index goes last, so that after
// a crash it tells the loader which packs may be left.
type remains struct {
	entity   *Entity
	entries  [3]run
	sessions *btree.BTreeG[*session] // or nil
}

// abandon takes all of e's messages and sessions from it. It returns nil if
// there are none.
func (e *Entity) abandon() *remains {
	r := &remains{entity: e, sessions: e.Source(Main).listed}
	empty := e.bytes == 0 && len(e.Source(Main).sessions) == 0
	if !empty {
		e.writeRecords(e.b.group) // they may be all that names the newest packs
		e.b.group.batch.Put(e.b.keys.record(nil, e.id, recordAbandoned), []byte{})
	}
	for part := range e.sources {
		s := &e.sources[part]
		r.entries[part], s.all, s.lane.ready, s.patches, s.sessions = s.all, run{}, run{}, nil, nil
	}
	if empty {
		e.b.deleteRecords(areaIndex, e.id)
		return nil
	}
	return r
}

func (b *Broker) deleteRecords(area byte, entity uint64) {
	prefix := b.keys.numbered(nil, area, entity)
	b.group.batch.DeleteRange(prefix, store.PrefixEnd(prefix))
}

// releaseSome releases up to limit messages and states, and returns how much of
// the limit is unused. If any is, r is gone.
func (r *remains) releaseSome(limit int) int {
	e := r.entity
	for part := range r.entries {
		for entries := &r.entries[part]; limit > 0 && entries.Len() > 0; limit-- {
			entry := entries.first()
			entries.remove(entry)
			e.disown(entry)
		}
	}
	for ; limit > 0 && r.sessions != nil && r.sessions.Len() > 0; limit-- {
		session, _ := r.sessions.DeleteMin()
		session.releaseState()
	}
	if limit > 0 {
		e.b.deleteRecords(areaIndex, e.id)
	}
	return limit
}

// clearAway releases all of the remains, unless b stops first.
func (b *Broker) clearAway(left []*remains) {
	done := make(chan error, 1)
	for len(left) > 0 && b.enter() == nil {
		for limit := slice; limit > 0 && len(left) > 0; {
			if limit = left[0].releaseSome(limit); limit > 0 {
				left = left[1:]
			}
		}
		b.after(func(err error) { done <- err })
		b.leave()
		<-done
	}
}

// abandonedRecord notes the packs that a deleted entity's record refers to.
func (l *loader) abandonedRecord(key, value *fields) {
	note := func(r storedRef) {
		if r.size > 0 {
			l.orphans[r.pack] = r.size
		}
	}
	switch key.byte() {
	case recordPage:
		for last := (pageCursor{}); len(value.data) > 0; {
			e := value.entry(0, &last)
			note(e.body)
			note(e.patch)
		}
	case recordSession:
		value.int()
		note(value.ref(&pageCursor{}))
	}
}

// finishDeletions stages what clearAway had no time for.
func (l *loader) finishDeletions() {
	b := l.b
	for _, id := range slices.Sorted(maps.Keys(l.orphans)) {
		if l.packs[id] == nil {
			b.group.dead = append(b.group.dead, &pack{id: id, stored: l.orphans[id]})
			b.lastPack = max(b.lastPack, id)
		}
	}
	for id := range l.abandoned {
		b.deleteRecords(areaIndex, id)
	}
}
