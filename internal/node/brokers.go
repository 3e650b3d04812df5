package node

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/wait"
	"example.com/halfway/registry"
)

// tenancyTable lists the namespaces that have used the broker. It outlasts their own
// records, so that a deleted one's messages are erased even after a crash, and a later
// one of the same name, told by its time of creation, never sees them.
const tenancyTable directory.Table[keys.Namespace] = "tenancy/"

const brokerCheckInterval = 2 * time.Second

// brokers holds the broker of each namespace that this node owns.
type brokers struct {
	stores    *furtherStores
	cluster   *cluster.Cluster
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
	if held, _ := b.slots.Load(namespace); held != slot { // the namespace was erased meanwhile
		return b.For(ctx, namespace)
	}
	record := b.keys.Namespace(namespace)
	if current := slot.current.Load(); current.serves(record) {
		return current.Broker, nil
	}
	if b.running.Err() != nil {
		return nil, fault.New(fault.Unavailable, "the node is shutting down; try again")
	}
	slot.close()
	leased, err := b.lease(ctx, namespace)
	if err != nil {
		return nil, err
	}
	if record = b.keys.Namespace(namespace); record == nil {
		defer func() { _ = b.cluster.Drop(ctx, namespace) }() // if it fails, the lease is only in the way of balancing
	}
	if err := b.settleTenancy(b.running, namespace, record); err != nil {
		return nil, fault.New(fault.Unavailable, "cannot prepare namespace %s: %w", namespace, err)
	}
	if record == nil {
		b.slots.Delete(namespace)
		return nil, fault.New(fault.NotFound, "there is no namespace %.70q; see: halfway namespace list", namespace)
	}
	opened, err := b.open(b.running, record, leased)
	if err == nil {
		slot.current.Store(&openBroker{opened, record.Created})
	}
	return opened, err
}

func (b *brokers) lease(ctx context.Context, namespace string) (held func() bool, err error) {
	if _, err := b.cluster.Owner(ctx, namespace); err != nil {
		return nil, err
	}
	// A node that has passed a request here may have heard of the lease first.
	if held, err = b.cluster.Lease(namespace); err != nil && b.directory.Refresh(ctx, nil) {
		return b.cluster.Lease(namespace)
	}
	return held, err
}

func (s *brokerSlot) close() {
	if old := s.current.Swap(nil); old != nil {
		old.Close()
	}
}

// settleTenancy erases what a deleted namespace left, and notes whose the messages are from now on.
func (b *brokers) settleTenancy(ctx context.Context, namespace string, record *keys.Namespace) error {
	if owner := tenancyTable.Get(b.directory.State(), namespace); owner != nil {
		if record != nil && owner.Created.Equal(record.Created) {
			return nil
		}
		s, err := b.stores.get(ctx, owner.Store)
		if err == nil {
			err = broker.Erase(ctx, s, namespace)
		}
		if err != nil {
			return err
		}
	}
	return b.directory.Update(ctx, func(tx *directory.Tx) error {
		if tenancyTable.Delete(tx, namespace); record != nil {
			tenancyTable.Put(tx, namespace, *record)
		}
		return nil
	})
}

func (b *brokers) open(ctx context.Context, namespace *keys.Namespace, leased func() bool) (*broker.Broker, error) {
	s, err := b.stores.get(ctx, namespace.Store)
	if err != nil {
		return nil, err
	}
	claims := entityNames{b.tree, b.keys, namespace.Name}
	budget := namespace.Allowance()
	opened, err := broker.Open(ctx, broker.Config{
		Store: s, Namespace: namespace.Name, Names: claims, Leased: leased, Logger: b.log,
		Limits: broker.Limits{Entities: budget.Entities, StorageBytes: budget.Storage},
	})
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
		if holder := b.cluster.Holder(namespace); holder != "" && holder != b.cluster.Self.ID {
			b.stop(namespace)
		} else if _, err := b.For(ctx, namespace); err != nil && !errors.Is(err, fault.NotFound) && ctx.Err() == nil {
			b.log.Warn("cannot open a namespace's messages yet", "namespace", namespace, "error", err)
		}
	}
}

// stop closes a namespace's broker, if it is open.
func (b *brokers) stop(namespace string) {
	slot := b.slot(namespace)
	slot.turn <- struct{}{}
	slot.close()
	<-slot.turn
}

func (b *brokers) handOver(ctx context.Context) {
	if err := b.cluster.HandOver(ctx, b.stop); err != nil {
		b.log.Warn("cannot hand the namespaces over; the other nodes will take them", "error", err)
	}
}

// forgetPlacements is for a restored directory, all of whose messages are beside it.
func forgetPlacements(tx *directory.Tx) {
	for name, namespace := range maps.Collect(tenancyTable.All(&tx.State, "")) {
		tenancyTable.Put(tx, name, keys.Namespace{Name: name, Created: namespace.Created})
	}
}

// maintain repeats openAll, passes on budgets, and spreads the namespaces over the nodes, until ctx ends.
func (b *brokers) maintain(ctx context.Context) {
	changed := make(chan struct{}, 1)
	defer b.keys.OnNamespaceChange(func(string, *keys.Namespace, *keys.Namespace) { wait.Nudge(changed) })()
	defer b.cluster.OnLease(func() { wait.Nudge(changed) })()
	ticker := time.NewTicker(brokerCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
			if err := b.cluster.Balance(ctx, b.stop); err != nil {
				b.log.Debug("cannot hand a namespace to a less busy node", "error", err)
			}
		}
		b.openAll(ctx)
		for name, open := range b.each {
			if namespace := b.keys.Namespace(name); namespace != nil {
				budget := namespace.Allowance()
				open.SetBudget(budget.Entities, budget.Storage)
			}
		}
	}
}

// each yields the brokers that are open.
func (b *brokers) each(yield func(namespace string, open *broker.Broker) bool) {
	for key, value := range b.slots.Range {
		namespace, _ := key.(string)
		slot, _ := value.(*brokerSlot)
		if current := slot.current.Load(); current != nil && !yield(namespace, current.Broker) {
			return
		}
	}
}

// closeAll is called once running has ended.
func (b *brokers) closeAll() {
	for key := range b.slots.Range {
		namespace, _ := key.(string)
		b.stop(namespace)
	}
}
