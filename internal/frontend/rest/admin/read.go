package admin

import (
	"context"
	"errors"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
)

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
