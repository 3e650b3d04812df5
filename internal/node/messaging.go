package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/heap"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/textfile"
	"example.com/halfway/internal/wait"
	"example.com/halfway/registry"
)

type messagingPart struct {
	brokers *brokers
	admin   *admin.Service
}

func (n *Node) wireMessaging(ctx context.Context) error {
	b := &brokers{stores: n.cluster.stores, cluster: n.cluster.Cluster, directory: n.directory, keys: n.keys, tree: n.tree, log: n.log, running: n.running}
	n.messaging = messagingPart{b, &admin.Service{Brokers: b, Keys: n.keys, Tree: n.tree, Audit: n.audit}}
	n.onDrain(b.handOver)
	n.onClose(b.closeAll)
	b.openAll(ctx)
	n.spawn(b.maintain)
	n.spawn(heap.Pace)
	n.metrics.MustRegister(newEntityMetrics(b, n.config.Watch.MetricsEntities))
	n.routeMessaging()
	answer(n, applyPath, n.applyText)
	return n.applyFile(ctx)
}

func (n *Node) routeMessaging() {
	// Half, so that a namespace whose polls all wait leaves callers for its own sends, and for other namespaces.
	maxWaiting := (n.config.Public.maxCallers() + 1) / 2
	front := rest.New(n.serving, n.messaging.admin, int64(maxWaiting))
	owned := n.atBroker(front)
	unlessClaimed := func(other http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if front.Claims(r) {
				owned.ServeHTTP(w, r)
			} else {
				other.ServeHTTP(w, r)
			}
		})
	}
	for _, kind := range schema.Kinds() {
		n.routes.leaves[kind], n.routes.counts[kind] = unlessClaimed(n.routes.browse), n.entityCounts
	}
	n.routes.vacant = unlessClaimed(n.routes.vacant)
	n.routes.reserved["$resources"], n.routes.reserved["$namespaceinfo"] = owned, owned
	for pattern, handler := range front.API() {
		n.routes.api.Handle(pattern, n.atBroker(handler))
	}
}

// entityCounts gives the registry an entity's live figures.
func (n *Node) entityCounts(ctx context.Context, namespace string, leaf *registry.Leaf) map[string]int64 {
	var entity *broker.Entity
	var info broker.Info
	b, err := n.messaging.brokers.For(ctx, namespace)
	if err == nil {
		entity, err = b.Entity(leaf.Path)
	}
	if err == nil {
		info, err = entity.Info()
	}
	switch c := info.Counts; {
	case err != nil:
		return nil
	case info.Hub != nil:
		return hubCounts(info)
	case info.Kind == broker.Topic:
		return map[string]int64{"subscriptions": int64(c.Subscriptions), "scheduled": int64(c.Scheduled), "bytes": c.Bytes}
	default:
		return map[string]int64{"messages": int64(c.Active), "scheduled": int64(c.Scheduled), "deadLetters": int64(c.DeadLetters), "bytes": c.Bytes}
	}
}

func (n *Node) applyFile(ctx context.Context) error {
	if n.config.ApplyFile == "" {
		return nil
	}
	file, err := textfile.Read(n.config.ApplyFile)
	if err != nil {
		return fault.New(fault.Invalid, "--apply: %w", err)
	}
	text := []byte(file)
	local := func() error { return n.applyText(ctx, text) }
	remote := func(owner string) error { return cluster.Call(ctx, n.cluster.Cluster, owner, applyPath, text) }
	// Nodes that start together may find the owner still loading.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Second) {
		err = n.cluster.AtOwner(ctx, names.DefaultNamespace, local, remote)
		if errors.Is(err, store.ErrFull) && !n.cluster.Shared {
			n.spawn(func(ctx context.Context) { n.applyWhenThereIsRoom(ctx, text) })
			return nil
		}
		if errors.Is(err, fault.Disabled) { // by damage, which must not keep the rest from serving
			n.log.Error("cannot apply the entities", "file", n.config.ApplyFile, "error", err)
			return nil
		}
		if !fault.Retryable(err) || ctx.Err() != nil || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", n.config.ApplyFile, err)
	}
	return nil
}

// applyWhenThereIsRoom lets the relay start on a full disk.
func (n *Node) applyWhenThereIsRoom(ctx context.Context, text []byte) {
	for wait.Sleep(ctx, time.Second) {
		if err := n.applyText(ctx, text); err == nil {
			return
		} else if !fault.Retryable(err) {
			n.log.Error("cannot apply the entities", "file", n.config.ApplyFile, "error", err)
			return
		}
	}
}

func (n *Node) applyText(ctx context.Context, text []byte) error {
	manifest, err := schema.ReadManifest(bytes.NewReader(text))
	if err == nil {
		own := keys.Grant{Namespace: names.DefaultNamespace, KeyName: "--apply", Credential: "the node's own", Rights: keys.Manage}
		_, err = n.messaging.admin.As(own).Apply(ctx, manifest, false)
	}
	return err
}
