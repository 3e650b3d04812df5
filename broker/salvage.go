package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// Damage in the index costs as little as it can. A record that is read but makes no
// sense is replaced, and a page leaves a notice among the dead letters. Keys that
// the store cannot read might hide what is written among them later, so the entities
// that have any are out of service, and nothing of theirs is written.

// lostPage is a page that was read only in part.
type lostPage struct {
	owner *Entity
	page  int64
}

func (l *loader) report(what string, args ...any) {
	l.damaged = true
	l.b.config.Logger.Error(what+"; check the disk, and restore a backup if it is needed", args...)
}

// badDefinition deals with a definition or a rule that makes no sense.
func (l *loader) badDefinition(id uint64, key []byte, problem error) {
	if e := l.entities[id]; e != nil {
		l.retire(e)
	} else if l.noteNameless(id) {
		l.report("the definition of an entity or of its topic is damaged, so it is gone", "key", fmt.Sprintf("%q", key), "error", problem)
	}
}

// noteNameless keeps an id whose definition is lost from being used again, and
// reports whether that is news.
func (l *loader) noteNameless(id uint64) bool {
	known := l.nameless[id]
	l.nameless[id], l.b.lastEntity = true, max(l.b.lastEntity, id)
	return !known
}

// badRecord deals with a record of the index that makes no sense.
func (l *loader) badRecord(id uint64, key []byte, problem error) {
	e, rest := l.entities[id], fields{data: key[min(len(key), len(l.b.keys.numbered(nil, areaIndex, id))):]}
	switch record, page := rest.byte(), rest.int(); {
	case e == nil:
		if l.noteNameless(id) {
			l.report("stored messages belong to no entity", "key", fmt.Sprintf("%q", key))
		}
		return
	case e.hub != nil && record == recordLog:
		l.retire(e) // it would write over its events
		return
	case record == recordPage && !rest.short:
		e.lastSequence = max(e.lastSequence, (page+1)*pageLength-1)
		l.lostPages = append(l.lostPages, lostPage{e, page})
		l.report("a page of the index is damaged, and some of its messages are lost", "entity", e.path, "from", page*pageLength, "to", (page+1)*pageLength-1)
	default:
		l.lostRecords[e] = append(l.lostRecords[e], append([]byte{}, key...))
		l.report("a record of the index is damaged, and is dropped", "entity", e.path, "key", fmt.Sprintf("%q", key), "error", problem)
	}
}

func (l *loader) retire(e *Entity) {
	if !e.damaged {
		e.damaged = true
		l.report("an entity is out of service, because its records are damaged", "entity", e.path)
	}
}

// unreadable deals with keys of an area that the store cannot read.
func (l *loader) unreadable(ctx context.Context, area byte, lost store.Span) error {
	b := l.b
	l.report("a part of the store cannot be read", "keys", lost)
	for id, e := range l.entities {
		prefix := b.keys.numbered(nil, area, id)
		if !lost.Overlaps(prefix) || area == areaDefinitions && e.kind != Subscription {
			continue
		}
		// It may have had no key there.
		start := slices.MaxFunc([][]byte{prefix, lost.Start}, bytes.Compare)
		end := slices.MinFunc([][]byte{store.PrefixEnd(prefix), lost.End}, bytes.Compare)
		if found, err := anyKey(ctx, b.config.Store, start, end); found {
			l.retire(e)
		} else if err != nil {
			return err
		}
	}
	// The records of a new entity must not fall in it.
	const farthest = 1 << 62
	if lost.Overlaps(b.keys.numbered(nil, area, farthest)) {
		b.barren = fault.New(fault.Disabled, "namespace %s takes no new entities, because its store is damaged; %s", b.config.Namespace, damageRemedy)
	} else {
		end := append(lost.End[len(b.keys)+1:len(lost.End):len(lost.End)], make([]byte, 8)...)
		if id := (&fields{data: end}).uint64(); id < farthest {
			b.lastEntity = max(b.lastEntity, id)
		}
	}
	return nil
}

// avoidStrayPacks numbers new packs well clear of any that the index no longer names.
// Those may be an entity's that is out of service, or too damaged to be overwritten.
func (b *Broker) avoidStrayPacks(ctx context.Context) error {
	found, err := anyKey(ctx, b.config.Store, b.keys.piece(nil, b.lastPack+1, 0), store.PrefixEnd(b.keys.area(nil, areaPacks)))
	if found {
		b.lastPack += 1<<32 + rand.Uint64N(1<<40) // at random, to miss those of earlier leaps too
	}
	return err
}

// anyKey reports whether a range has a key, or damage that may hide one.
func anyKey(ctx context.Context, s store.Store, start, end []byte) (found bool, err error) {
	err = s.Scan(ctx, start, end, func(_, _ []byte) bool {
		found = true
		return false
	})
	if errors.Is(err, store.ErrDamaged) {
		return true, nil
	}
	return found, err
}

// replaceLosses stages what takes the place of the records that made no sense.
func (l *loader) replaceLosses() {
	for e, keys := range l.lostRecords {
		for _, key := range keys {
			if !e.damaged {
				l.b.group.batch.Delete(key)
				e.saveCounter()
			}
		}
	}
	for _, lost := range l.lostPages {
		e := lost.owner
		if e.damaged {
			continue
		}
		e.Source(Main).save(&entry{sequence: lost.page * pageLength})
		if e.saveCounter(); e.kind == Queue || e.kind == Subscription {
			e.lastSequence++
			body := e.keep(newFrame(&message.Message{BodyKind: message.BodyAbsent}))
			e.Source(DeadLetters).add(entry{part: DeadLetters, sequence: e.lastSequence, origin: e.lastSequence, enqueuedAt: l.b.now, body: body, reason: damaged})
		}
	}
}

const damageRemedy = "move to a new store with `halfway backup --skip-damaged` and `halfway restore`"

// resume starts e, unless it is damaged. A topic waits for its subscriptions too,
// which would miss its messages.
func (e *Entity) resume() {
	var culprit *Entity
	for _, subscription := range e.subscriptions {
		if subscription.damaged {
			culprit = subscription
		}
	}
	if e.damaged {
		culprit = e
	}
	if e.outOfService, e.timerAt = nil, 0; culprit == nil {
		e.start()
		return
	}
	e.outOfService = fault.New(fault.Disabled, "%s is out of service, because the stored records of %s are damaged; delete that %s, or %s",
		e.path, culprit.path, culprit.kind, damageRemedy)
}
