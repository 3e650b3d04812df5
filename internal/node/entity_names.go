package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// entityNames is one namespace's part of the tree, as its broker sees it. An
// entity's access rules go with its name.
type entityNames struct {
	tree      *registry.Tree
	keys      *keys.Keyring
	namespace string
}

func (e entityNames) Claim(ctx context.Context, path names.Path, kind broker.Kind) error {
	// Once begun it is seen through, or the name could be left without its entity.
	return e.tree.Claim(context.WithoutCancel(ctx), e.namespace, registry.Leaf{Path: path, Kind: wire.Kind(kind)})
}

func (e entityNames) Release(ctx context.Context, path names.Path) error {
	if err := e.keys.SetEntityRules(ctx, e.namespace, path, nil, time.Time{}); err != nil {
		return err
	}
	return e.tree.Release(ctx, e.namespace, path)
}

// reconcile mends what a crash between a claim and a commit has left.
func (e entityNames) reconcile(ctx context.Context, b *broker.Broker, log *slog.Logger) error {
	for leaf := range e.tree.Leaves(e.namespace, names.Path{}) {
		entity, err := b.Entity(leaf.Path)
		if !leaf.Kind.IsEndpoint() && (errors.Is(err, fault.NotFound) || err == nil && wire.Kind(entity.Kind()) != leaf.Kind) {
			if err := e.Release(ctx, leaf.Path); err != nil {
				return err
			}
		}
	}
	entities, err := b.Entities()
	for _, entity := range entities {
		if leaf := e.tree.Find(e.namespace, entity.Path); entity.Kind != broker.Subscription && (leaf == nil || leaf.Kind.IsEndpoint()) {
			if err := e.Claim(ctx, entity.Path, entity.Kind); err != nil {
				log.Error("an entity has lost its name", "namespace", e.namespace, "path", entity.Path, "error", err)
			}
		}
	}
	return err
}
