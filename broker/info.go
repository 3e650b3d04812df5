package broker

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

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
	if err := e.enterAnyway(); err != nil {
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

// Beneath returns the entities at or beneath a path, in order of their paths.
func (b *Broker) Beneath(branch names.Path) ([]*Entity, error) {
	if err := b.enter(); err != nil {
		return nil, err
	}
	if b.sorted == nil {
		all := slices.Collect(maps.Values(b.entities))
		b.sorted = sync.OnceValue(func() []*Entity { return byPath(all) })
	}
	sorted := b.sorted
	b.leave()
	return slices.DeleteFunc(slices.Clone(sorted()), func(e *Entity) bool { return !branch.Covers(e.path) }), nil
}

func byPath(entities []*Entity) []*Entity {
	slices.SortFunc(entities, func(x, y *Entity) int { return strings.Compare(x.path.Key(), y.path.Key()) })
	return entities
}

// Entities describes the entities of the given kinds, or of all, by path.
func (b *Broker) Entities(kinds ...Kind) ([]Info, error) {
	all, err := b.Beneath(names.Path{})
	if err != nil {
		return nil, err
	}
	return Describe(slices.DeleteFunc(all, func(e *Entity) bool { return len(kinds) > 0 && !slices.Contains(kinds, e.kind) }))
}

// Subscriptions describes a topic's subscriptions, by name.
func (e *Entity) Subscriptions() ([]Info, error) {
	if err := e.enterAnyway(); err != nil {
		return nil, err
	}
	chosen := slices.Collect(maps.Values(e.subscriptions))
	e.b.leave()
	return Describe(byPath(chosen))
}

// Describe is Info for each of the entities that has not been deleted meanwhile.
func Describe(entities []*Entity) ([]Info, error) {
	infos := make([]Info, 0, len(entities))
	for _, e := range entities {
		if info, err := e.Info(); err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fault.NotFound) {
			return nil, err
		}
	}
	return infos, nil
}
