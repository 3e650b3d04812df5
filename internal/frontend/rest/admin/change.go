package admin

import (
	"context"
	"fmt"
	"slices"

	"example.com/halfway/broker"
	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
)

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
