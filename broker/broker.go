package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store"
)

// Names is the tree of names that entities share with relay endpoints. Its
// methods may do I/O and call the broker, but not create or delete entities.
type Names interface {
	// Claim takes path for an entity, or returns fault.Conflict if the path is a
	// leaf or a branch, or lies beneath a leaf. Subscriptions claim nothing.
	Claim(ctx context.Context, path names.Path, kind Kind) error
	// Release gives up a claim. A crash can leave a claim without its entity, so
	// after Open the broker's owner reconciles the tree with Broker.Entities.
	Release(ctx context.Context, path names.Path) error
}

// Limits are a namespace's budgets. A zero field takes its default.
type Limits struct {
	Entities      int   // subscriptions included; 50,000. There may be four times as many rules.
	StorageBytes  int64 // in all durable entities; unlimited
	BufferedBytes int64 // in all message buffers; 64 MiB
	PendingBytes  int64 // accepted and not yet committed, beyond which sends are fault.Busy; 256 MiB, at most
	CacheBytes    int64 // of recent bodies, kept in memory; 16 MiB
}

func (l Limits) withDefaults() Limits {
	l.Entities = cmp.Or(l.Entities, 50_000)
	l.BufferedBytes = cmp.Or(l.BufferedBytes, 64<<20)
	l.PendingBytes = min(cmp.Or(l.PendingBytes, 256<<20), 256<<20)
	l.CacheBytes = cmp.Or(l.CacheBytes, 16<<20)
	return l
}

// Config says what a Broker runs on. Only Store and Namespace are required.
type Config struct {
	Store     store.Store
	Namespace string
	Names     Names
	Limits    Limits
	// Leased reports whether this node still owns the namespace. It is asked in
	// every operation, so it must be quick and not call the broker.
	// Once it says no, the broker stops.
	Leased func() bool
	Logger *slog.Logger
}

// Broker is the one owner of a namespace's entities. It and everything that it
// returns are safe for concurrent use.
type Broker struct {
	config   Config // fixed, as are the next five
	keys     keyspace
	epochKey []byte
	epoch    []byte
	done     chan struct{}
	fetches  chan struct{} // a place for each read of a hub's log

	parcels  pool[parcel]
	drafts   pool[draft]
	handouts pool[handout]

	tasks  sync.WaitGroup  // deletions of idle entities
	naming [256]sync.Mutex // see lockName; taken before mu

	mu           sync.Mutex // guards what follows, and the state of every entity
	wake         sync.Cond  // for the committer
	err          error      // why the broker has stopped
	failed       bool       // nothing more may be written or handed out
	now          int64      // Unix milliseconds at the start of the operation in progress
	steadySince  time.Time  // since when the wall clock has not been set
	entities     map[string]*Entity
	branches     map[string]int // paths with entities beneath them, and how many
	lastEntity   uint64
	barren       error // why no entity can be created, if the store is damaged
	lastPack     uint64
	usage        Usage
	rules        int
	readers      int // of all hubs
	heldSessions int
	sorted       func() []*Entity // the entities by path, unless they have changed since
	group        *group
	pending      int64       // bytes that are staged or being committed
	planned      int64       // bytes in open transactions
	loading      int64       // bytes in handouts that are not yet delivered
	stirred      fifo[*lane] // to dispatch when the operation in progress ends
	starved      []*Receiver // to feed after the next commit
	sparse       fifo[sparsePack]
	shrinkAt     *time.Timer
}

// Usage is how much of its Limits a namespace takes.
type Usage struct {
	Entities      int   `json:"entities"`
	StorageBytes  int64 `json:"storageBytes"`
	BufferedBytes int64 `json:"bufferedBytes"`
}

// Open takes a namespace over from any earlier broker, whose commits fail from
// then on, and loads its index.
func Open(ctx context.Context, config Config) (*Broker, error) {
	config.Limits = config.Limits.withDefaults()
	config.Logger = cmp.Or(config.Logger, slog.Default()).With("namespace", config.Namespace)
	b := &Broker{
		config: config, keys: keyspaceOf(config.Namespace), done: make(chan struct{}), fetches: make(chan struct{}, maxFetches),
		entities: map[string]*Entity{}, branches: map[string]int{}, group: &group{},
	}
	b.wake.L = &b.mu
	b.epochKey = b.keys.area(nil, areaEpoch)
	var err error
	if b.epoch, err = raiseEpoch(ctx, config.Store, b.epochKey); errors.Is(err, store.ErrFull) {
		return nil, err
	} else if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot take over namespace %s: %w; try again", config.Namespace, err)
	}
	b.lock()
	if err = b.load(ctx); err != nil {
		err = fault.New(fault.Unavailable, "cannot load namespace %s: %w", config.Namespace, err)
		b.fail(err)
	}
	b.leave()
	if err != nil {
		return nil, err
	}
	go newCommitter(b).run()
	return b, nil
}

// raiseEpoch writes the next count, and random bytes so that an epoch is not
// repeated in a namespace that was erased and made again.
func raiseEpoch(ctx context.Context, s store.Store, key []byte) ([]byte, error) {
	old, err := s.Get(ctx, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	count := (&fields{data: old}).uint64()
	epoch := append(binary.BigEndian.AppendUint64(nil, count+1), rand.Text()...)
	var batch store.Batch
	batch.Expect(key, old)
	batch.Put(key, epoch)
	return epoch, s.Commit(ctx, &batch)
}

// Erase deletes all that a namespace has in s. A broker that is still open on
// it writes nothing more. No names are released.
func Erase(ctx context.Context, s store.Store, namespace string) error {
	keys := keyspaceOf(namespace)
	if _, err := raiseEpoch(ctx, s, keys.area(nil, areaEpoch)); err != nil {
		return err
	}
	var batch store.Batch
	batch.DeleteRange([]byte(keys), store.PrefixEnd([]byte(keys)))
	return s.Commit(ctx, &batch)
}

// Close commits what has been accepted, ends every receiver with
// fault.Unavailable, and returns when no callback will run again.
func (b *Broker) Close() {
	b.lock()
	b.stop(fault.New(fault.Unavailable, "namespace %s is closing on this node; try again", b.config.Namespace))
	b.leave()
	<-b.done
	b.tasks.Wait()
}

// Done is closed once the broker has stopped: after Close, a failed commit or
// the loss of its lease. It must still be closed, and a new one may be opened.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Err returns nil while the broker runs, and then a fault.Unavailable.
func (b *Broker) Err() error {
	err := b.enter()
	if err == nil {
		b.leave()
	}
	return err
}

// Usage returns what the namespace holds now.
func (b *Broker) Usage() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.usage
}

func (b *Broker) stop(err error) {
	if b.err != nil {
		return
	}
	b.err = err
	if b.shrinkAt != nil {
		b.shrinkAt.Stop()
	}
	for _, e := range b.entities {
		e.end(err)
	}
	b.wake.Signal()
}

func (b *Broker) fail(err error) {
	b.stop(err)
	b.failed = true
}

func (b *Broker) checkLease() {
	if !b.failed && b.config.Leased != nil && !b.config.Leased() {
		b.fail(fault.New(fault.Unavailable, "this node no longer owns namespace %s; try again", b.config.Namespace))
	}
}

// lock starts an operation, whether or not the broker runs. leave ends it.
func (b *Broker) lock() {
	b.mu.Lock()
	b.readClock()
}

// enter is lock for a broker that runs. After an error nothing is held.
func (b *Broker) enter() error {
	b.lock()
	b.checkLease()
	err := b.err
	if err != nil {
		b.leave()
	}
	return err
}

// leave hands out whatever the operation has made available, and unlocks.
func (b *Broker) leave() {
	for b.stirred.len() > 0 {
		b.stirred.pop().dispatch()
	}
	if !b.group.empty() {
		b.wake.Signal()
	}
	b.mu.Unlock()
}

// await returns what arrives on done, or the reason why ctx ended first.
func await(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// timeOf converts Unix milliseconds, of which 0 stands for no time.
func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}
