package broker

import (
	"context"
	"maps"
	"slices"
	"strings"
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
	timer     *time.Timer
	timerAt   int64 // 0 if the timer is not set
}

// Path returns where e is, spelled as at its creation.
func (e *Entity) Path() names.Path { return e.path }

// Kind returns what e is.
func (e *Entity) Kind() Kind { return e.kind }

// Settings returns e's settings, with the defaults filled in.
func (e *Entity) Settings() Settings { return *e.settings.Load() }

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

// enter is Broker.enter for an entity that still exists.
func (e *Entity) enter() error {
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
	if err := e.enter(); err != nil {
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

// Info is an entity's settings and state at one moment.
type Info struct {
	Path     names.Path `json:"path"`
	Kind     Kind       `json:"kind"`
	Settings Settings   `json:"settings"`
	Counts   Counts     `json:"counts"`
	Counters Counters   `json:"counters"`
	Hub      *HubInfo   `json:"hub,omitempty"`
	// AccessedAt is zero until the first send or read. A restart may set it back
	// by a minute.
	CreatedAt  time.Time `json:"createdAt"`
	UpdatedAt  time.Time `json:"updatedAt"`
	AccessedAt time.Time `json:"accessedAt,omitzero"`
}

// Counts say what an entity holds.
type Counts struct {
	// Active includes locked and deferred messages, as in Azure.
	Active              int `json:"active"`
	Locked              int `json:"locked"`
	Deferred            int `json:"deferred"`
	Scheduled           int `json:"scheduled"`
	DeadLetters         int `json:"deadLetters"`
	Transfer            int `json:"transfer"` // waiting to be forwarded
	TransferDeadLetters int `json:"transferDeadLetters"`
	// Bytes is the size of the messages plus 128 for each. A topic's covers its
	// subscriptions, and counts a shared body once.
	Bytes int64 `json:"bytes"`
	// OldestAt is when the first message that is ready for a receiver was enqueued.
	OldestAt  time.Time `json:"oldestAt,omitzero"`
	Receivers int       `json:"receivers"`
	Sessions  int       `json:"sessions"`

	Subscriptions      int `json:"subscriptions"`
	SQLFilters         int `json:"sqlFilters"` // true and false filters included
	CorrelationFilters int `json:"correlationFilters"`
}

// Total is the number of messages in all states.
func (c Counts) Total() int {
	return c.Active + c.Scheduled + c.DeadLetters + c.Transfer + c.TransferDeadLetters
}

// Counters count an entity's messages since its broker was opened.
type Counters struct {
	Sent         uint64 `json:"sent"`
	Duplicates   uint64 `json:"duplicates"`
	Delivered    uint64 `json:"delivered"`
	Completed    uint64 `json:"completed"` // or received and deleted
	Abandoned    uint64 `json:"abandoned"`
	LocksExpired uint64 `json:"locksExpired"`
	Expired      uint64 `json:"expired"`
	DeadLettered uint64 `json:"deadLettered"`
	Forwarded    uint64 `json:"forwarded"`
}

// Info describes e. It does not count as an access.
func (e *Entity) Info() (Info, error) {
	if err := e.enter(); err != nil {
		return Info{}, err
	}
	defer e.b.leave()
	return e.info(), nil
}

func (e *Entity) info() Info {
	main := e.Source(Main)
	counts := Counts{
		Active: main.all.Len() - main.scheduled, Locked: main.locked, Deferred: main.deferred, Scheduled: main.scheduled,
		DeadLetters: e.Source(DeadLetters).all.Len(), TransferDeadLetters: e.Source(TransferDeadLetters).all.Len(),
		Bytes: e.bytes, OldestAt: timeOf(main.oldest()), Receivers: e.attached, Sessions: len(main.sessions),
		Subscriptions: len(e.subscriptions),
	}
	if main.forwarder != nil {
		counts.Transfer, counts.Active, counts.Locked = counts.Active-counts.Deferred, counts.Deferred, 0
	}
	if e.kind == Topic {
		counts.Bytes, counts.SQLFilters, counts.CorrelationFilters = e.charged, e.routes.sql, e.routes.correlation
	}
	var hub *HubInfo
	if e.hub != nil {
		hub = e.hub.describe(&counts)
	}
	return Info{
		Path: e.path, Kind: e.kind, Settings: e.Settings(), Counts: counts, Counters: e.counters, Hub: hub,
		CreatedAt: timeOf(e.createdAt), UpdatedAt: timeOf(e.updatedAt), AccessedAt: timeOf(e.accessedAt),
	}
}

// Entities describes the entities of the given kinds, or of all, by path.
func (b *Broker) Entities(kinds ...Kind) ([]Info, error) {
	if err := b.enter(); err != nil {
		return nil, err
	}
	var chosen []*Entity
	for _, e := range b.entities {
		if len(kinds) == 0 || slices.Contains(kinds, e.kind) {
			chosen = append(chosen, e)
		}
	}
	b.leave()
	return b.describe(chosen)
}

// Subscriptions describes a topic's subscriptions, by name.
func (e *Entity) Subscriptions() ([]Info, error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	chosen := slices.Collect(maps.Values(e.subscriptions))
	e.b.leave()
	return e.b.describe(chosen)
}

func (b *Broker) describe(entities []*Entity) ([]Info, error) {
	slices.SortFunc(entities, func(x, y *Entity) int { return strings.Compare(x.path.Key(), y.path.Key()) })
	infos := make([]Info, 0, len(entities))
	for _, e := range entities {
		if info, err := e.Info(); err == nil { // else it has just been deleted
			infos = append(infos, info)
		}
	}
	return infos, b.Err()
}
