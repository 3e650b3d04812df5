package node

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// tenancyTable lists the namespaces that have used the broker, each with the time
// of its creation. That tells a namespace from an earlier one of the same name,
// whose messages it must never see even if a crash kept them from being erased.
const tenancyTable directory.Table[time.Time] = "tenancy/"

const brokerCheckInterval = 5 * time.Second

// brokers holds the broker of each namespace.
type brokers struct {
	store     store.Store
	directory *directory.Directory
	keys      *keys.Keyring
	tree      *registry.Tree
	log       *slog.Logger
	running   context.Context // bounds loading, which no single caller's patience should

	slots sync.Map // namespace -> *brokerSlot
}

type brokerSlot struct {
	turn    chan struct{} // held while opening, closing or erasing
	current atomic.Pointer[openBroker]
}

type openBroker struct {
	*broker.Broker
	created time.Time // the namespace's
}

func (o *openBroker) serves(namespace *keys.Namespace) bool {
	if o == nil || namespace == nil || !o.created.Equal(namespace.Created) {
		return false
	}
	select {
	case <-o.Done():
		return false
	default:
		return true
	}
}

func (b *brokers) slot(namespace string) *brokerSlot {
	found, ok := b.slots.Load(namespace)
	if !ok {
		found, _ = b.slots.LoadOrStore(namespace, &brokerSlot{turn: make(chan struct{}, 1)})
	}
	slot, _ := found.(*brokerSlot)
	return slot
}

// For returns a namespace's broker, opening it if it is not open or has stopped.
// Call it only for a caller whose key has been verified.
func (b *brokers) For(ctx context.Context, namespace string) (*broker.Broker, error) {
	slot := b.slot(namespace)
	if current := slot.current.Load(); current.serves(b.keys.Namespace(namespace)) {
		return current.Broker, nil
	}
	select {
	case slot.turn <- struct{}{}:
		defer func() { <-slot.turn }()
	case <-ctx.Done():
		return nil, fault.New(fault.Unavailable, "namespace %s is still loading; try again", namespace)
	}
	record := b.keys.Namespace(namespace)
	if current := slot.current.Load(); current.serves(record) {
		return current.Broker, nil
	}
	if b.running.Err() != nil {
		return nil, fault.New(fault.Unavailable, "the node is shutting down; try again")
	}
	slot.close()
	if err := b.settleTenancy(b.running, namespace, record); err != nil {
		return nil, fault.New(fault.Unavailable, "cannot prepare namespace %s: %w", namespace, err)
	}
	if record == nil {
		return nil, fault.New(fault.NotFound, "there is no namespace %.70q; see: halfway namespace list", namespace)
	}
	opened, err := b.open(b.running, namespace)
	if err == nil {
		slot.current.Store(&openBroker{opened, record.Created})
	}
	return opened, err
}

func (s *brokerSlot) close() {
	if old := s.current.Swap(nil); old != nil {
		old.Close()
	}
}

// settleTenancy erases what a deleted namespace left, and notes whose the messages are from now on.
func (b *brokers) settleTenancy(ctx context.Context, namespace string, record *keys.Namespace) error {
	if owner := tenancyTable.Get(b.directory.State(), namespace); owner != nil {
		if record != nil && owner.Equal(record.Created) {
			return nil
		}
		if err := broker.Erase(ctx, b.store, namespace); err != nil {
			return err
		}
	}
	return b.directory.Update(ctx, func(tx *directory.Tx) error {
		if tenancyTable.Delete(tx, namespace); record != nil {
			tenancyTable.Put(tx, namespace, record.Created)
		}
		return nil
	})
}

func (b *brokers) open(ctx context.Context, namespace string) (*broker.Broker, error) {
	claims := entityNames{b.tree, b.keys, namespace}
	opened, err := broker.Open(ctx, broker.Config{Store: b.store, Namespace: namespace, Names: claims, Logger: b.log})
	if err != nil {
		return nil, err
	}
	if err := claims.reconcile(ctx, opened, b.log); err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}

// openAll opens every namespace that has used the broker, so that its timers and
// forwarding run with no client about, and erases those that were deleted.
func (b *brokers) openAll(ctx context.Context) {
	for namespace := range tenancyTable.All(b.directory.State(), "") {
		if _, err := b.For(ctx, namespace); err != nil && !errors.Is(err, fault.NotFound) && ctx.Err() == nil {
			b.log.Error("cannot open a namespace's messages", "namespace", namespace, "error", err)
		}
	}
}

// maintain repeats openAll until ctx ends.
func (b *brokers) maintain(ctx context.Context) {
	changed := make(chan struct{}, 1)
	defer b.keys.OnNamespaceChange(func(string, *keys.Namespace, *keys.Namespace) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})()
	ticker := time.NewTicker(brokerCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
		}
		b.openAll(ctx)
	}
}

// each yields the brokers that are open.
func (b *brokers) each(yield func(namespace string, open *broker.Broker) bool) {
	for key := range b.slots.Range {
		namespace, _ := key.(string)
		if current := b.slot(namespace).current.Load(); current != nil && !yield(namespace, current.Broker) {
			return
		}
	}
}

// closeAll is called once running has ended.
func (b *brokers) closeAll() {
	for key := range b.slots.Range {
		namespace, _ := key.(string)
		slot := b.slot(namespace)
		slot.turn <- struct{}{}
		slot.close()
		<-slot.turn
	}
}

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
