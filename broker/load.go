package broker

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"example.com/halfway/internal/store"
)

var errDamagedRecord = errors.New("the record is damaged")

// loader rebuilds a broker's index from the store.
type loader struct {
	b        *Broker
	entities map[uint64]*Entity
	packs    map[uint64]*pack
	texts    map[string]string
	// Of deletions that were cut short: the entities, and the size of a frame in each of their packs.
	abandoned map[uint64]bool
	orphans   map[uint64]uint32

	// What was found damaged: see salvage.go.
	damaged     bool
	nameless    map[uint64]bool
	lostPages   []lostPage
	lostRecords map[*Entity][][]byte
}

func newLoader(b *Broker) *loader {
	return &loader{
		b: b, entities: map[uint64]*Entity{}, packs: map[uint64]*pack{}, texts: map[string]string{},
		abandoned: map[uint64]bool{}, orphans: map[uint64]uint32{},
		nameless: map[uint64]bool{}, lostRecords: map[*Entity][][]byte{},
	}
}

func (b *Broker) load(ctx context.Context) error {
	l := newLoader(b)
	if err := l.scan(ctx, areaDefinitions, l.definition, l.badDefinition); err != nil {
		return err
	}
	if err := l.scan(ctx, areaIndex, l.record, l.badRecord); err != nil {
		return err
	}
	for _, p := range l.packs {
		if p.stored = p.live; p.live > 0 { // else only a damaged entry named it
			b.lastPack = max(b.lastPack, p.id)
		}
	}
	l.finishDeletions()
	if !l.damaged { // else they may be named by what could not be read
		if err := b.deleteStrayPieces(ctx); err != nil {
			return err
		}
	}
	if err := b.avoidStrayPacks(ctx); err != nil {
		return err
	}
	b.now = time.Now().UnixMilli()
	l.replaceLosses()
	for _, e := range b.entities {
		e.resume() // and set its timer anew, which went by the time at which loading began
	}
	return nil
}

// scan visits an area's records, giving each the rest of its key, and passes the
// whole key of each that makes no sense to bad.
func (l *loader) scan(ctx context.Context, area byte, visit func(id uint64, key, value *fields) error, bad func(id uint64, key []byte, problem error)) error {
	var key, value fields
	prefix := l.b.keys.area(nil, area)
	return store.ScanAround(ctx, l.b.config.Store, store.Span{Start: prefix, End: store.PrefixEnd(prefix)}, func(k, v []byte) bool {
		key, value = fields{data: k[len(prefix):]}, fields{data: v}
		id := key.uint64()
		problem := visit(id, &key, &value)
		if problem == nil && (key.short || value.short) {
			problem = errDamagedRecord
		}
		if problem != nil {
			bad(id, k, problem)
		}
		return true
	}, func(lost store.Span) error { return l.unreadable(ctx, area, lost) })
}

func (l *loader) definition(id uint64, key, value *fields) error {
	if len(key.data) > 0 {
		return l.rule(l.entities[id], value.data)
	}
	var d definition
	if err := json.Unmarshal(value.data, &d); err != nil {
		return err
	}
	var topic *Entity
	if d.Kind == Subscription { // its topic has a lower id
		if topic = l.b.entities[d.Path.Parent().Parent().Key()]; topic == nil || topic.kind != Topic {
			return errDamagedRecord
		}
	}
	l.entities[id], l.b.lastEntity = l.b.install(id, d, topic), max(l.b.lastEntity, id)
	return nil
}

func (l *loader) rule(e *Entity, value []byte) error {
	if e == nil || e.kind != Subscription {
		return errDamagedRecord
	}
	var rule Rule
	if err := json.Unmarshal(value, &rule); err != nil {
		return err
	}
	compiled, err := compileRule(rule)
	if err == nil {
		e.indexRule(compiled)
	}
	return err
}

func (l *loader) record(id uint64, key, value *fields) error {
	e := l.entities[id]
	if l.abandoned[id] {
		l.abandonedRecord(key, value)
		return nil
	}
	switch record := key.byte(); {
	case e == nil && record == recordAbandoned: // the first of its records
		l.abandoned[id], l.b.lastEntity = true, max(l.b.lastEntity, id)
	case e == nil:
		return errDamagedRecord
	case record == recordPage:
		return l.page(e, key.int(), value)
	case record == recordCounter:
		e.lastSequence, e.accessedAt = value.int(), value.int()
		e.savedAccess = e.accessedAt
	case e.hub != nil:
		return e.hub.load(record, key, value)
	case record == recordSession && e.Source(Main).RequiresSession():
		at, state := value.int(), value.ref(&pageCursor{})
		if value.short {
			return errDamagedRecord
		}
		x := e.Source(Main).session(string(key.data))
		x.stateAt, x.state = at, l.ref(state)
		x.retainState()
	case record == recordDuplicate:
		e.remember(sighting{at: key.int(), id: digest(key.take(len(digest{})))})
	default:
		return errDamagedRecord
	}
	return nil
}

// text returns one string for all equal texts.
func (l *loader) text(data []byte) string {
	text, ok := l.texts[string(data)]
	if !ok {
		text = string(data)
		l.texts[text] = text
	}
	return text
}
