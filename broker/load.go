package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
}

func newLoader(b *Broker) *loader {
	return &loader{
		b: b, entities: map[uint64]*Entity{}, packs: map[uint64]*pack{}, texts: map[string]string{},
		abandoned: map[uint64]bool{}, orphans: map[uint64]uint32{},
	}
}

func (b *Broker) load(ctx context.Context) error {
	l := newLoader(b)
	if err := l.scan(ctx, areaDefinitions, l.definition); err != nil {
		return err
	}
	if err := l.scan(ctx, areaIndex, l.record); err != nil {
		return err
	}
	for _, p := range l.packs {
		p.stored = p.live
	}
	l.finishDeletions()
	if err := b.deleteStrayPieces(ctx); err != nil {
		return err
	}
	b.now = time.Now().UnixMilli()
	for _, e := range b.entities {
		e.timerAt = 0 // it was set by the time at which loading began
		e.start()
	}
	return nil
}

// scan visits an area's records, giving each the rest of its key.
func (l *loader) scan(ctx context.Context, area byte, visit func(id uint64, key, value *fields) error) error {
	var (
		problem    error
		key, value fields
	)
	prefix := l.b.keys.area(nil, area)
	err := l.b.config.Store.Scan(ctx, prefix, store.PrefixEnd(prefix), func(k, v []byte) bool {
		key, value = fields{data: k[len(prefix):]}, fields{data: v}
		if problem = visit(key.uint64(), &key, &value); problem == nil && (key.short || value.short) {
			problem = errDamagedRecord
		}
		if problem != nil {
			problem = fmt.Errorf("key %q: %w; restore the store from a backup", k, problem)
		}
		return problem == nil
	})
	return cmp.Or(err, problem)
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
	l.entities[id], l.b.lastEntity = l.b.install(id, d, topic), id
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
		x := e.Source(Main).session(string(key.data))
		x.stateAt, x.state = value.int(), l.ref(value.ref(&pageCursor{}))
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
