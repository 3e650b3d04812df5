package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/broker"
	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/names"
)

// applyConcurrency lets the steps of a large file share their commits.
const applyConcurrency = 32

// Export returns the entities beneath a path, with the settings that differ from the defaults.
func (o Operator) Export(ctx context.Context, under string) (schema.Manifest, error) {
	manifest := schema.Manifest{Entities: []schema.Definition{}}
	entities, err := o.list(ctx, "", under)
	for _, entity := range entities {
		described, err := describe(entity)
		if errors.Is(err, fault.NotFound) || entity.Settings().Transient {
			continue
		} else if err != nil {
			return manifest, err
		}
		described.Settings = described.Except(Defaults(described.Kind))
		manifest.Entities = append(manifest.Entities, described.Definition)
	}
	return manifest, err
}

// step brings one entity to what its definition says.
type step struct {
	blueprint
	entity *broker.Entity // nil until it exists
	change schema.Change  // no Action if there is nothing to do
}

// plan is a manifest being checked against a namespace.
type plan struct {
	Operator
	broker *broker.Broker
	steps  []*step
	byPath map[string]*step
}

// Apply makes the entities of a manifest what it says, and deletes none. It checks
// the whole manifest before it changes anything. A dry run stops there.
func (o Operator) Apply(ctx context.Context, manifest schema.Manifest, dryRun bool) ([]schema.Change, error) {
	p, err := o.plan(ctx, manifest)
	if err != nil {
		return nil, err
	}
	changes := []schema.Change{}
	for _, s := range p.steps {
		if s.change.Action != "" {
			changes = append(changes, s.change)
		}
	}
	if dryRun {
		return changes, nil
	}
	// Queues and topics come first, so that subscriptions and forwarding find them.
	for _, phase := range []func(context.Context, *step) error{p.createUnlinked, p.complete} {
		group, running := errgroup.WithContext(ctx)
		group.SetLimit(applyConcurrency)
		for _, s := range p.steps {
			if s.change.Action != "" && running.Err() == nil {
				group.Go(func() error { return about(s.kind, s.path.String(), phase(running, s)) })
			}
		}
		if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
			return nil, fmt.Errorf("%w (other changes may have been made; applying the file again is safe)", err)
		}
	}
	return changes, nil
}

func about(kind broker.Kind, path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.40s %.300s: %w", kind, path, err)
}

func (o Operator) plan(ctx context.Context, manifest schema.Manifest) (p *plan, err error) {
	p = &plan{Operator: o, byPath: map[string]*step{}}
	if p.broker, err = o.broker(ctx); err != nil {
		return nil, err
	}
	for _, definition := range manifest.Entities {
		drafted, err := o.draft(definition)
		if err == nil && p.byPath[drafted.path.Key()] != nil {
			err = fault.New(fault.Invalid, "the file names it twice; remove one")
		}
		if err != nil {
			return nil, about(broker.Kind(definition.Kind), definition.Path, err)
		}
		s := &step{blueprint: drafted, change: schema.Change{Kind: definition.Kind, Path: drafted.path.String()}}
		p.steps, p.byPath[s.path.Key()] = append(p.steps, s), s
	}
	slices.SortFunc(p.steps, func(a, b *step) int { return cmp.Compare(a.path.Key(), b.path.Key()) })
	for _, s := range p.steps {
		if err := p.compare(s); err != nil {
			return nil, about(s.kind, s.path.String(), err)
		}
	}
	return p, nil
}

// kindAt returns what will be at a path once the plan has run, or nothing.
func (p *plan) kindAt(path names.Path) broker.Kind {
	if s := p.byPath[path.Key()]; s != nil {
		return s.kind
	}
	if entity, err := p.broker.Entity(path); err == nil {
		return entity.Kind()
	}
	return ""
}

// compare works out s.change, or why it cannot be made.
func (p *plan) compare(s *step) (err error) {
	if s.entity, err = p.broker.Entity(s.path); errors.Is(err, fault.NotFound) {
		s.change.Action = "create"
		return cmp.Or(p.checkPlace(s), p.checkTargets(s, broker.Settings{}))
	} else if err != nil {
		return err
	}
	kind, old := schema.Kind(s.kind), s.entity.Settings()
	if s.entity.Kind() != s.kind {
		return errOtherKind(fault.Conflict, s.entity, kind)
	}
	differing := settingsOf(kind, s.settings).Except(settingsOf(kind, old))
	for _, field := range differing.Given() {
		if field.Fixed {
			return fault.New(fault.Invalid, "%s is fixed at creation; delete the %s first, or set it as it is", field.Name, kind)
		}
		s.change.Settings = append(s.change.Settings, field.Name)
	}
	if edits, err := s.ruleEdits(); err != nil {
		return err
	} else if len(edits) > 0 {
		s.change.Settings = append(s.change.Settings, "rules")
	}
	if s.change.Settings != nil {
		s.change.Action = "update"
	}
	return p.checkTargets(s, old)
}

func (p *plan) checkPlace(s *step) error {
	if s.kind == broker.Subscription {
		topic, _, ok := schema.CutSubscription(s.path.String())
		if !ok || p.kindAt(s.path.Parent().Parent()) != broker.Topic {
			return fault.New(fault.Invalid, "there is no topic %q; a subscription's path is TOPIC/subscriptions/NAME", topic)
		}
		return nil
	}
	for above := range s.path.Parent().Lineage() {
		if other := p.byPath[above.Key()]; other != nil {
			return fault.New(fault.Invalid, "it lies beneath the %s %s, where nothing can be created; rename one", other.kind, other.path)
		}
	}
	if leaf := p.service.Tree.Find(p.grant.Namespace, s.path); leaf != nil {
		return fault.New(fault.Conflict, "the name is taken by the %s at /%s; choose another", leaf.Kind, leaf.Path)
	}
	for range p.service.Tree.Leaves(p.grant.Namespace, s.path) {
		return fault.New(fault.Conflict, "there are names beneath it; choose another")
	}
	return nil
}

func (p *plan) checkTargets(s *step, old broker.Settings) error {
	if err := p.mayForward(old, s.settings); err != nil {
		return err
	}
	for _, target := range newTargets(old, s.settings) {
		if kind := p.kindAt(target); kind != broker.Queue && kind != broker.Topic || target.Equal(s.path) {
			return fault.New(fault.Invalid, "the forwarding target %s is not another queue or topic; add one to the file", target)
		}
	}
	return nil
}

// ruleEdits returns what brings an existing subscription to its rules. Removals
// come last, so that no message falls between an old rule and its successor.
func (s *step) ruleEdits() (edits []func(context.Context) error, err error) {
	if s.rules == nil {
		return nil, nil
	}
	existing, err := s.entity.Rules()
	surplus := map[string]filter.Spec{}
	for _, rule := range existing {
		surplus[names.Fold(rule.Name)] = rule.Spec
	}
	for _, spec := range s.rules {
		old, found := surplus[names.Fold(spec.Name)]
		if delete(surplus, names.Fold(spec.Name)); !found {
			edits = append(edits, func(ctx context.Context) error { return s.entity.AddRule(ctx, spec) })
		} else if !sameRule(old, spec) {
			edits = append(edits, func(ctx context.Context) error { return s.entity.UpdateRule(ctx, spec) })
		}
	}
	for _, old := range surplus {
		edits = append(edits, func(ctx context.Context) error { return s.entity.RemoveRule(ctx, old.Name) })
	}
	return edits, err
}

// sameRule compares rules as a file has them, in which integers have no width.
func sameRule(a, b filter.Spec) bool {
	first, _ := json.Marshal(schema.RuleOf(a)) // its types cannot fail
	second, _ := json.Marshal(schema.RuleOf(b))
	return bytes.Equal(first, second)
}

func (p *plan) createUnlinked(ctx context.Context, s *step) (err error) {
	if s.entity == nil && s.kind != broker.Subscription {
		unlinked := s.blueprint
		unlinked.settings.ForwardTo, unlinked.settings.ForwardDeadLettersTo = broker.Forward{}, broker.Forward{}
		s.entity, err = p.create(ctx, unlinked)
	}
	return err
}

func (p *plan) complete(ctx context.Context, s *step) (err error) {
	if s.entity == nil {
		_, err = p.create(ctx, s.blueprint)
		return err
	}
	edits, err := s.ruleEdits()
	if err == nil && (len(edits) > 0 || s.entity.Settings() != s.settings) {
		err = p.update(ctx, s.entity, s.settings)
	}
	for _, edit := range edits {
		if err == nil {
			err = edit(ctx)
		}
	}
	return err
}
