package broker

import (
	"context"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// Entity is a queue, topic, subscription, buffer or hub. Once it is deleted its
// methods return fault.NotFound, even if another is created at its path.
type Entity struct {
	b        *Broker // fixed, as are the next six
	id       uint64
	path     names.Path
	kind     Kind
	topic    *Entity  // of a subscription
	routes   *routing // of a topic
	hub      *EventHub
	settings atomic.Pointer[Settings]

	// The rest is guarded by Broker.mu.
	sources              [3]Source
	subscriptions        map[uint64]*Entity
	rules                map[string]namedRule // by folded name
	duplicates           duplicates
	deleted              bool
	damaged              bool  // its records could not all be loaded
	outOfService         error // why it takes no operation, if it or a subscription is damaged
	createdAt, updatedAt int64
	lastSequence         int64
	counters             Counters
	bytes                int64 // of its entries, counted in full
	charged              int64 // against its quota, in which shared bytes count once
	waitingSenders       []chan error

	accessedAt  int64
	savedAccess int64
	idleSince   int64
	grace       time.Duration // how long a transient subscription may be idle
	attached    int           // receivers and sessions, also those of its subscriptions
	retiring    bool

	dirtyCounter bool
	dirtyPages   []int64
	draft        *draft // the pack that takes its next message

	deadlines deadlines
	alarm
}

// Path returns where e is, spelled as at its creation.
func (e *Entity) Path() names.Path { return e.path }

// Kind returns what e is.
func (e *Entity) Kind() Kind { return e.kind }

// Settings returns e's settings, with the defaults filled in.
func (e *Entity) Settings() Settings { return *e.settings.Load() }

// MaxBodyBytes is the size of the largest message or session state that e takes.
// A subscription's is its topic's.
func (e *Entity) MaxBodyBytes() int64 { return e.root().settings.Load().MaxMessageBytes }

// Source returns one of the places from which e's messages are taken. That of
// a topic holds only scheduled messages, to be peeked at or purged.
func (e *Entity) Source(part Part) *Source { return &e.sources[part] }

// Entity returns the entity at path, which for a subscription is
// TOPIC/subscriptions/NAME, or else fault.NotFound.
func (b *Broker) Entity(path names.Path) (*Entity, error) {
	if err := b.enter(); err != nil {
		return nil, err
	}
	defer b.leave()
	if e := b.entities[path.Key()]; e != nil {
		return e, nil
	}
	return nil, errNoEntity(path)
}

// Azure's JavaScript client knows the first sentence.
func errNoEntity(path names.Path) error {
	return fault.New(fault.NotFound, "The messaging entity '%s' could not be found. Check its path, or create it.", path)
}

// root is the entity that owns e's bytes and quota.
func (e *Entity) root() *Entity {
	if e.topic != nil {
		return e.topic
	}
	return e
}

// volatile reports whether e's messages are in memory only.
func (e *Entity) volatile() bool { return e.kind == Buffer }

// enter is Broker.enter for an entity that still exists, and is in service.
func (e *Entity) enter() error {
	err := e.enterAnyway()
	if err == nil && e.outOfService != nil {
		defer e.b.leave()
		return e.outOfService
	}
	return err
}

// enterAnyway is enter for describing or deleting e.
func (e *Entity) enterAnyway() error {
	if err := e.b.enter(); err != nil {
		return err
	}
	if e.deleted {
		e.b.leave()
		return errNoEntity(e.path)
	}
	return nil
}

// stage runs change as one operation, and has done called after its commit. A
// change that fails must have changed nothing.
func (e *Entity) stage(done func(error), change func() error) error {
	return e.stageWith(e.enter, done, change)
}

func (e *Entity) stageWith(enter func() error, done func(error), change func() error) error {
	if err := enter(); err != nil {
		return err
	}
	defer e.b.leave()
	err := change()
	if err == nil {
		e.b.after(done)
	}
	return err
}

// apply is stage, and waits for the commit.
func (e *Entity) apply(ctx context.Context, change func() error) error {
	done := make(chan error, 1)
	if err := e.stage(func(err error) { done <- err }, change); err != nil {
		return err
	}
	return await(ctx, done)
}

// charge counts bytes against the quotas of e and its namespace.
func (e *Entity) charge(bytes int64) {
	e.root().charged += bytes
	if e.volatile() {
		e.b.usage.BufferedBytes += bytes
	} else {
		e.b.usage.StorageBytes += bytes
	}
}
