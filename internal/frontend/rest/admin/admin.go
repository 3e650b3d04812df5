// Package admin maps the administration of entities onto the broker, and checks
// the caller's rights. The Atom API, the JSON API and apply all go through it.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"example.com/halfway/broker"
	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/registry"
)

// Brokers finds a namespace's broker.
type Brokers interface {
	For(ctx context.Context, namespace string) (*broker.Broker, error)
}

// Service administers the entities of all namespaces.
type Service struct {
	Brokers Brokers
	Keys    *keys.Keyring
	Tree    *registry.Tree
	Audit   *slog.Logger
}

// Operator is the Service as one caller may use it. Where a method takes a kind,
// the entity must be of that kind unless it is empty.
type Operator struct {
	service    *Service
	grant      keys.Grant
	forwarding []keys.Grant
}

// As returns the Service for a caller, who may bring further grants to show the
// right to send to a forwarding target.
func (s *Service) As(grant keys.Grant, forwarding ...keys.Grant) Operator {
	return Operator{s, grant, forwarding}
}

// Record notes in the audit log what a caller has done to an entity.
func (s *Service) Record(by keys.Grant, event, path string, more ...slog.Attr) {
	attributes := append([]slog.Attr{slog.String("namespace", by.Namespace), slog.String("path", path), slog.String("key", by.KeyName)}, more...)
	s.Audit.LogAttrs(context.Background(), slog.LevelInfo, event, attributes...)
}

func (o Operator) broker(ctx context.Context) (*broker.Broker, error) {
	return o.service.Brokers.For(ctx, o.grant.Namespace)
}

// MayManage returns why the caller may not manage the entity at path, or nil.
// suffix is what follows the path in the address, for a token made for just that.
func (o Operator) MayManage(path string, suffix ...string) error {
	_, err := o.managed(path, suffix...)
	return err
}

func (o Operator) managed(text string, suffix ...string) (names.Path, error) {
	path, err := names.Parse(text)
	if err != nil {
		return path, err
	}
	return path, o.grant.Allow(keys.Manage, path, suffix...)
}

func (o Operator) find(ctx context.Context, kind schema.Kind, text string, suffix ...string) (*broker.Entity, error) {
	path, refusal := o.managed(text, suffix...)
	if refusal != nil {
		return nil, refusal
	}
	b, err := o.broker(ctx)
	if err != nil {
		return nil, err
	}
	return entityOfKind(b, kind, path)
}

func entityOfKind(b *broker.Broker, kind schema.Kind, path names.Path) (*broker.Entity, error) {
	entity, err := b.Entity(path)
	if err == nil && kind != "" && schema.Kind(entity.Kind()) != kind {
		return nil, errOtherKind(fault.NotFound, entity, kind)
	}
	return entity, err
}

func errOtherKind(code fault.Code, entity *broker.Entity, wanted schema.Kind) error {
	return fault.New(code, "%s is a %s, not a %.40s; see: halfway %[2]s --help", entity.Path(), entity.Kind(), wanted)
}

func describe(entity *broker.Entity) (schema.Entity, error) {
	info, err := entity.Info()
	if err != nil {
		return schema.Entity{}, err
	}
	described := entityOf(info)
	if entity.Kind() == broker.Subscription {
		described.Rules, err = rulesOf(entity)
	}
	return described, err
}

// Get describes an entity. As on Azure, any key that covers the path may learn
// that no queue or topic is there, which the registry would tell it too.
func (o Operator) Get(ctx context.Context, kind schema.Kind, path string) (schema.Entity, error) {
	entity, err := o.find(ctx, kind, path)
	if parsed, _ := names.Parse(path); errors.Is(err, fault.Forbidden) && o.grant.Covers(parsed) && o.service.Tree.Find(o.grant.Namespace, parsed) == nil {
		err = fault.New(fault.NotFound, "there is no entity at /%s; check the name with: halfway ls", parsed)
	}
	if err != nil {
		return schema.Entity{}, err
	}
	return describe(entity)
}

// List describes, in order and without rules, up to count of the entities of a
// kind that lie beneath a path and that the caller's key covers.
func (o Operator) List(ctx context.Context, kind schema.Kind, under string, skip, count int) ([]schema.Entity, error) {
	found, err := o.list(ctx, kind, under)
	if err != nil {
		return nil, err
	}
	found = found[min(skip, len(found)):]
	entities := make([]schema.Entity, 0, min(count, len(found)))
	for i := 0; i < len(found) && len(entities) < count; i++ {
		if info, err := found[i].Info(); err == nil {
			entities = append(entities, entityOf(info))
		} else if !errors.Is(err, fault.NotFound) { // else it has just been deleted
			return nil, err
		}
	}
	return entities, nil
}

func (o Operator) list(ctx context.Context, kind schema.Kind, under string) (found []*broker.Entity, _ error) {
	branch, err := names.Parse(under)
	if err != nil {
		return nil, err
	}
	suffix, ofTopic := []string{"$Resources", string(kind) + "s"}, kind == schema.Subscription && !branch.IsRoot()
	if ofTopic {
		suffix = []string{"Subscriptions"}
	}
	// A key for part of the branch lists that part.
	widened := o.grant
	if branch.Covers(widened.Path) {
		widened.Path = branch
	}
	if refusal := widened.Allow(keys.Manage, branch, suffix...); refusal != nil {
		return nil, refusal
	}
	b, err := o.broker(ctx)
	if err != nil {
		return nil, err
	}
	if ofTopic {
		if _, err := entityOfKind(b, schema.Topic, branch); err != nil {
			return nil, err
		}
	}
	beneath, err := b.Beneath(branch)
	for _, entity := range beneath {
		if (kind == "" || schema.Kind(entity.Kind()) == kind) && o.grant.Path.Covers(entity.Path()) {
			found = append(found, entity)
		}
	}
	return found, err
}

// blueprint is a definition that has been checked, in the broker's terms.
type blueprint struct {
	path     names.Path
	kind     broker.Kind
	settings broker.Settings
	rules    []filter.Spec // nil as in schema.Definition
}

func (o Operator) draft(d schema.Definition) (p blueprint, err error) {
	if p.path, err = o.managed(d.Path); err != nil {
		return p, err
	}
	if p.kind = broker.Kind(d.Kind); !slices.Contains(schema.Kinds(), d.Kind) {
		return p, fault.New(fault.Invalid, "%.40q is not a kind of entity; choose from %s", d.Kind, schema.Kinds())
	}
	if p.settings, err = withSettings(d.Kind, broker.Settings{}, d.Settings); err != nil || d.Rules == nil {
		return p, err
	}
	if d.Kind != schema.Subscription {
		return p, fault.New(fault.Invalid, "a %s has no rules; give them to a subscription", d.Kind)
	}
	p.rules, err = compileRules(d.Rules)
	return p, err
}

// newTargets returns the forwarding targets that next brings in.
func newTargets(old, next broker.Settings) (targets []names.Path) {
	for _, change := range [][2]broker.Forward{{old.ForwardTo, next.ForwardTo}, {old.ForwardDeadLettersTo, next.ForwardDeadLettersTo}} {
		if !change[1].IsZero() && !change[1].Path.Equal(change[0].Path) {
			targets = append(targets, change[1].Path)
		}
	}
	return targets
}

func (o Operator) mayForward(old, next broker.Settings) error {
	for _, target := range newTargets(old, next) {
		allows := func(g keys.Grant) bool { return g.Namespace == o.grant.Namespace && g.Allow(keys.Send, target) == nil }
		if refusal := o.grant.Allow(keys.Send, target); refusal != nil && !slices.ContainsFunc(o.forwarding, allows) {
			return fmt.Errorf("forwarding needs the right to send to %s: %w", target, refusal)
		}
	}
	return nil
}

// Create makes an entity, with access rules if there are any.
func (o Operator) Create(ctx context.Context, definition schema.Definition, access ...keys.Rule) (schema.Entity, error) {
	p, err := o.draft(definition)
	if err == nil {
		err = o.mayForward(broker.Settings{}, p.settings)
	}
	if err != nil {
		return schema.Entity{}, err
	}
	ctx = context.WithoutCancel(ctx) // so that it is never left half made
	entity, err := o.create(ctx, p)
	if err != nil {
		return schema.Entity{}, err
	}
	created, err := describe(entity)
	if err == nil && len(access) > 0 {
		if err = o.SetAccessRules(ctx, created, access); err != nil {
			_ = entity.Delete(ctx) // the first error says more
		}
	}
	return created, err
}

func (o Operator) create(ctx context.Context, p blueprint) (*broker.Entity, error) {
	b, err := o.broker(ctx)
	if err != nil {
		return nil, err
	}
	// The broker starts a subscription with a rule, so one without any starts with one that matches nothing.
	rules, ruleless := p.rules, p.rules != nil && len(p.rules) == 0
	if ruleless {
		rules = []filter.Spec{{Name: filter.DefaultRuleName, Filter: filter.Filter{False: true}}}
	}
	entity, err := b.Create(ctx, p.path, p.kind, p.settings, rules...)
	if err != nil {
		return nil, err
	}
	if o.service.Record(o.grant, string(p.kind)+" created", p.path.String()); ruleless {
		err = entity.RemoveRule(ctx, filter.DefaultRuleName)
	}
	return entity, err
}

// Update changes the settings that are given.
func (o Operator) Update(ctx context.Context, kind schema.Kind, path string, changes schema.Settings) (schema.Entity, error) {
	entity, err := o.find(ctx, kind, path)
	if err != nil {
		return schema.Entity{}, err
	}
	old := entity.Settings()
	next, err := withSettings(schema.Kind(entity.Kind()), old, changes)
	if err == nil {
		err = o.mayForward(old, next)
	}
	if err == nil {
		err = o.update(ctx, entity, next)
	}
	if err != nil {
		return schema.Entity{}, err
	}
	return describe(entity)
}

func (o Operator) update(ctx context.Context, entity *broker.Entity, settings broker.Settings) error {
	err := entity.Update(ctx, settings)
	if err == nil {
		o.service.Record(o.grant, string(entity.Kind())+" updated", entity.Path().String())
	}
	return err
}

// Delete removes an entity with its messages and access rules.
func (o Operator) Delete(ctx context.Context, kind schema.Kind, path string) error {
	return o.remove(ctx, kind, path, (*broker.Entity).Delete)
}

// DeleteIfEmpty is Delete for an entity that holds nothing.
func (o Operator) DeleteIfEmpty(ctx context.Context, kind schema.Kind, path string) error {
	return o.remove(ctx, kind, path, (*broker.Entity).DeleteIfEmpty)
}

func (o Operator) remove(ctx context.Context, kind schema.Kind, path string, how func(*broker.Entity, context.Context) error) error {
	entity, err := o.find(ctx, kind, path)
	if err == nil {
		err = how(entity, ctx)
	}
	if err == nil {
		o.service.Record(o.grant, string(entity.Kind())+" deleted", entity.Path().String())
	}
	return err
}

// AccessRules returns the access rules of an entity that this Operator has described.
func (o Operator) AccessRules(entity schema.Entity) []keys.Rule {
	return o.service.Keys.RulesFor(o.grant, names.MustParse(entity.Path))
}

// SetAccessRules replaces an entity's access rules. They last no longer than the caller's access.
func (o Operator) SetAccessRules(ctx context.Context, entity schema.Entity, rules []keys.Rule) error {
	path, err := o.managed(entity.Path)
	switch {
	case err != nil, len(rules)+len(o.AccessRules(entity)) == 0:
		return err
	case entity.Kind == schema.Subscription:
		return fault.New(fault.Invalid, "a subscription has no access rules; make a key with --path %s", path)
	}
	if err = o.service.Keys.SetRulesFor(ctx, o.grant, path, rules); err == nil {
		o.service.Record(o.grant, "access rules set", entity.Path)
	}
	return err
}
