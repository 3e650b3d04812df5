package broker

import (
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"

	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// definition is the stored form of an entity.
type definition struct {
	Path      names.Path `json:"path"`
	Kind      Kind       `json:"kind"`
	Settings  Settings   `json:"settings"`
	CreatedAt int64      `json:"createdAt"`
	UpdatedAt int64      `json:"updatedAt"`
}

// Create makes an entity, or returns fault.Conflict if its path is taken. A
// subscription's path comes from SubscriptionPath; it starts with the given
// rules, or without any with filter.DefaultRuleName, which matches everything.
func (b *Broker) Create(ctx context.Context, path names.Path, kind Kind, settings Settings, rules ...filter.Spec) (*Entity, error) {
	settings, err := settings.Resolve(kind)
	if err != nil {
		return nil, err
	}
	compiled, err := firstRules(kind, rules)
	if err != nil {
		return nil, err
	}
	d := definition{Path: path, Kind: kind, Settings: settings}
	e, err := b.claimAndCreate(ctx, d, compiled)
	if err == nil {
		err = e.apply(ctx, func() error { return nil })
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// lockName orders the creations and deletions at a path, and at its subscriptions, with
// their claims. Those at other paths mostly go on meanwhile, and so share their commits.
func (b *Broker) lockName(path names.Path, kind Kind) (unlock func()) {
	if kind == Subscription {
		path, _ = topicOf(path) // checkNew refuses one that has none
	}
	lock := &b.naming[crc32.ChecksumIEEE([]byte(path.Key()))%uint32(len(b.naming))]
	lock.Lock()
	return lock.Unlock
}

func (b *Broker) claimAndCreate(ctx context.Context, d definition, rules []namedRule) (*Entity, error) {
	defer b.lockName(d.Path, d.Kind)()
	if err := b.enter(); err != nil {
		return nil, err
	}
	topic, err := b.checkNew(&d, len(rules))
	b.leave()
	if err != nil {
		return nil, err
	}
	if topic != nil {
		topic.routes.mu.Lock()
		defer topic.routes.mu.Unlock()
	}
	if topic != nil || b.config.Names == nil {
		return b.create(d, rules)
	}
	if err := b.config.Names.Claim(ctx, d.Path, d.Kind); err != nil {
		return nil, err
	}
	e, err := b.create(d, rules)
	// A broker that has stopped leaves the claim to the next, which may be using it already.
	if err != nil && b.Err() == nil {
		err = errors.Join(err, b.config.Names.Release(context.WithoutCancel(ctx), d.Path))
	}
	return e, err
}

func (b *Broker) create(d definition, rules []namedRule) (*Entity, error) {
	if err := b.enter(); err != nil {
		return nil, err
	}
	defer b.leave()
	topic, err := b.checkNew(&d, len(rules)) // again, since others have come and gone
	if err != nil {
		return nil, err
	}
	b.lastEntity++
	d.CreatedAt, d.UpdatedAt = b.now, b.now
	e := b.install(b.lastEntity, d, topic)
	e.saveDefinition()
	for _, rule := range rules {
		e.putRule(rule)
	}
	if topic != nil {
		e.touch()
	}
	e.start()
	return e, nil
}

// checkNew says whether d may be created, and returns its topic if it has one.
func (b *Broker) checkNew(d *definition, rules int) (topic *Entity, err error) {
	if existing := b.entities[d.Path.Key()]; existing != nil {
		return nil, fault.New(fault.Conflict, "the %s %s already exists; update or delete it, or choose another name", existing.kind, existing.path)
	}
	if b.barren != nil {
		return nil, b.barren
	}
	if d.Kind == Subscription {
		topic, err = b.topicFor(d.Path)
	} else {
		err = b.checkPlace(d.Path)
	}
	if err != nil {
		return nil, err
	}
	if limit := b.config.Limits.Entities; len(b.entities) >= limit {
		return nil, fault.New(fault.Quota, "the namespace has its limit of %d entities; delete some", limit)
	}
	if err := b.checkRuleBudget(rules); err != nil {
		return nil, err
	}
	return topic, b.checkTargets(d.Path, &Settings{}, &d.Settings)
}

func (b *Broker) topicFor(subscription names.Path) (*Entity, error) {
	path, err := topicOf(subscription)
	if err != nil {
		return nil, err
	}
	switch topic := b.entities[path.Key()]; {
	case topic == nil:
		return nil, errNoEntity(path)
	case topic.kind != Topic:
		return nil, fault.New(fault.NotAllowed, "%s is a %s; only a topic has subscriptions", path, topic.kind)
	case len(topic.subscriptions) >= MaxSubscriptions:
		return nil, fault.New(fault.Quota, "topic %s has its limit of %d subscriptions; delete some, or use another topic", path, MaxSubscriptions)
	default:
		return topic, nil
	}
}

func (b *Broker) checkPlace(path names.Path) error {
	if path.IsRoot() {
		return fault.New(fault.Invalid, "an entity needs a name")
	}
	if b.branches[path.Key()] > 0 {
		return fault.New(fault.Conflict, "there are entities beneath %s; choose another name", path)
	}
	for above := range path.Lineage() {
		if leaf := b.entities[above.Key()]; leaf != nil {
			return fault.New(fault.Conflict, "%s is a %s, so nothing can be created beneath it; choose another name", leaf.path, leaf.kind)
		}
	}
	return nil
}

// checkTargets checks the forwarding targets that next changes.
func (b *Broker) checkTargets(self names.Path, old, next *Settings) error {
	for _, change := range [][2]Forward{{old.ForwardTo, next.ForwardTo}, {old.ForwardDeadLettersTo, next.ForwardDeadLettersTo}} {
		path := change[1].Path
		switch target := b.entities[path.Key()]; {
		case path.IsRoot() || path.Equal(change[0].Path):
		case path.Equal(self):
			return fault.New(fault.Invalid, "%s cannot forward to itself; choose another target", self)
		case target == nil:
			return fault.New(fault.Invalid, "the forwarding target %s does not exist; create it first", path)
		case target.kind != Queue && target.kind != Topic:
			return fault.New(fault.Invalid, "the forwarding target %s is a %s; choose a queue or a topic", path, target.kind)
		}
	}
	return nil
}

// install puts an entity in the index.
func (b *Broker) install(id uint64, d definition, topic *Entity) *Entity {
	e := &Entity{
		b: b, id: id, path: d.Path, kind: d.Kind, topic: topic,
		createdAt: d.CreatedAt, updatedAt: d.UpdatedAt, idleSince: b.now, grace: firstReceiverGrace,
	}
	e.settings.Store(&d.Settings)
	for part := range e.sources {
		e.sources[part].init(e, Part(part))
	}
	switch d.Kind {
	case Topic:
		e.routes, e.subscriptions = &routing{}, map[uint64]*Entity{}
	case Subscription:
		e.rules, topic.subscriptions[id] = map[string]namedRule{}, e
	case Hub:
		e.hub = newEventHub(e)
	default:
	}
	b.entities[e.path.Key()] = e
	e.countInTree(1)
	return e
}

func (e *Entity) countInTree(change int) {
	b := e.b
	b.usage.Entities, b.sorted = b.usage.Entities+change, nil
	if e.topic != nil {
		return
	}
	for above := range e.path.Parent().Lineage() {
		if b.branches[above.Key()] += change; b.branches[above.Key()] == 0 {
			delete(b.branches, above.Key())
		}
	}
}

// start makes e act on its settings.
func (e *Entity) start() {
	for part := range e.sources {
		e.sources[part].reconfigure()
	}
	if e.hub != nil {
		e.hub.start()
	}
	e.wakeSenders()
	e.arm(e.nextDeadline())
}

func (e *Entity) saveDefinition() {
	value, _ := json.Marshal(definition{e.path, e.kind, e.Settings(), e.createdAt, e.updatedAt}) // no field can fail
	e.b.group.batch.Put(e.b.keys.numbered(nil, areaDefinitions, e.id), value)
}

// Update replaces all of e's settings. Messages keep the expiry that they have.
func (e *Entity) Update(ctx context.Context, settings Settings) error {
	settings, err := settings.Resolve(e.kind)
	if err != nil {
		return err
	}
	return e.apply(ctx, func() error {
		old := e.settings.Load()
		if err := old.checkChange(e.kind, &settings); err != nil {
			return err
		}
		if err := e.b.checkTargets(e.path, old, &settings); err != nil {
			return err
		}
		e.settings.Store(&settings)
		e.updatedAt, e.idleSince = e.b.now, e.b.now
		e.saveDefinition()
		e.start()
		return nil
	})
}

// SetBudget changes Limits.Entities and Limits.StorageBytes.
func (b *Broker) SetBudget(entities int, storageBytes int64) {
	if b.enter() == nil {
		b.config.Limits.Entities, b.config.Limits.StorageBytes = entities, storageBytes
		b.leave()
	}
}
