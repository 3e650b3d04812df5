// Package directory holds the small records that every node needs (the CA,
// namespaces, keys, names, nodes) as a mirror in memory of the store.
//
// Reads take no lock and no round trip, so they go on while the store is away.
// Writes are serializable: each commit is a compare-and-swap on one version, so a
// rule is checked simply by reading the mirror. Nodes that share a store follow
// one another through a short log of changed keys.
package directory

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

const (
	pollInterval = 250 * time.Millisecond // how stale another node's change may be here
	storeTimeout = 5 * time.Second
	maxGroup     = 512 // updates in one commit; callers beyond the queue wait
)

// Directory is safe for concurrent use.
type Directory struct {
	store  store.Store
	shared bool
	log    *slog.Logger

	state atomic.Pointer[State] // written by run alone
	// unsaved has the keys whose records a full disk may hold otherwise. run owns it.
	unsaved map[string]struct{}
	updates chan *update
	stop    context.CancelFunc
	stopped chan struct{}

	mu          sync.Mutex
	subscribers map[*subscriber]struct{}
}

type subscriber func(key string, before, after *record)

type update struct {
	ctx    context.Context
	change func(*Tx) error
	noted  bool // it need not be stored at once
	err    error
	done   chan struct{}
}

// Open loads the directory. shared says that other nodes write to the store too.
func Open(ctx context.Context, s store.Store, shared bool, log *slog.Logger) (*Directory, error) {
	d := &Directory{
		store: s, shared: shared, log: log,
		unsaved:     map[string]struct{}{},
		updates:     make(chan *update, maxGroup),
		stopped:     make(chan struct{}),
		subscribers: map[*subscriber]struct{}{},
	}
	d.state.Store(&State{records: newRecords()})
	if err := d.reload(ctx); err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	d.stop = stop
	go d.run(running)
	return d, nil
}

// Close stops following the store. It does not close the store.
func (d *Directory) Close() {
	d.stop()
	<-d.stopped
}

// State returns the newest state that this node knows.
func (d *Directory) State() *State { return d.state.Load() }

// Update applies change to the newest state and stores the result, or nothing if
// change fails. change may run more than once, and must not block.
func (d *Directory) Update(ctx context.Context, change func(*Tx) error) error {
	return d.submit(ctx, change, false)
}

// Note is Update for what a restart may lose, such as who is listening. If a
// lone node's disk is full, it takes effect all the same, and is stored later.
func (d *Directory) Note(ctx context.Context, change func(*Tx) error) error {
	return d.submit(ctx, change, true)
}

func (d *Directory) submit(ctx context.Context, change func(*Tx) error, noted bool) error {
	u := &update{ctx: ctx, change: change, noted: noted, done: make(chan struct{})}
	select {
	case d.updates <- u:
	case <-ctx.Done():
		return ctx.Err()
	case <-d.stopped:
	}
	// Not ctx: change may be running, and its caller must learn what became of it.
	select {
	case <-u.done:
		return u.err
	case <-d.stopped:
		return fault.New(fault.Unavailable, "the node is shutting down; try again")
	}
}

// Refresh catches up with other nodes, and reports whether that brought anything
// since seen. Call it before telling a client that something does not exist.
func (d *Directory) Refresh(ctx context.Context, seen *State) bool {
	if d.shared {
		// While the store is away, the mirror is the best answer there is.
		_ = d.Update(ctx, func(*Tx) error { return nil })
	}
	return d.State() != seen
}

func (d *Directory) run(ctx context.Context) {
	defer close(d.stopped)
	var poll <-chan time.Time
	if d.shared {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		poll = ticker.C
	}
	var failing bool
	for {
		var group []*update
		var resave <-chan time.Time
		if len(d.unsaved) > 0 {
			resave = time.After(pollInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-poll:
		case <-resave:
		case u := <-d.updates:
			group = append(group, u)
		}
		for len(d.updates) > 0 && len(group) < maxGroup {
			group = append(group, <-d.updates)
		}
		err := d.settle(ctx, group)
		if failed := err != nil; failed != failing && ctx.Err() == nil {
			if failing = failed; failed {
				d.log.Warn("the store is not answering; serving from memory", "error", err)
			} else {
				d.log.Info("the store is answering again")
			}
		}
		for _, u := range group {
			if errors.Is(err, store.ErrFull) {
				u.err = err
			} else if err != nil {
				u.err = fault.New(fault.Unavailable, "the store is not answering; try again: %w", err)
			}
			close(u.done)
		}
	}
}

// settle runs a group of updates until they commit on top of the newest version.
func (d *Directory) settle(ctx context.Context, group []*update) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	for stale := d.shared; ; stale = true {
		if stale {
			if err := d.catchUp(ctx); err != nil {
				return err
			}
		}
		next, changed := d.apply(group, nil)
		if len(changed)+len(d.unsaved) == 0 {
			return nil
		}
		err := d.commit(ctx, next, changed)
		// A nearly full disk refuses a large commit, with fault.Quota.
		if !d.shared && (errors.Is(err, store.ErrFull) || errors.Is(err, fault.Quota)) {
			d.doWithoutStore(group, changed, err)
			return nil
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// apply runs a group on the newest state. refusal, unless it is nil, is the outcome
// of each update that would have to be stored.
func (d *Directory) apply(group []*update, refusal error) (_ *State, changed []string) {
	next := *d.State()
	for _, u := range group {
		tx := Tx{State: State{records: next.records.Clone()}}
		if u.err = u.ctx.Err(); u.err == nil {
			u.err = u.change(&tx)
		}
		if u.err == nil && !u.noted && len(tx.changed) > 0 {
			u.err = refusal
		}
		if u.err == nil {
			next.records, changed = tx.records, append(changed, tx.changed...)
		}
	}
	return &next, distinct(changed)
}

// doWithoutStore settles a group whose commit of attempted found the disk full.
// That commit may yet reach the disk, so the next one writes its keys again.
func (d *Directory) doWithoutStore(group []*update, attempted []string, full error) {
	next, changed := d.apply(group, full)
	for _, key := range slices.Concat(attempted, changed) {
		d.unsaved[key] = struct{}{}
	}
	d.publish(next, changed)
}

func (d *Directory) subscribe(notify subscriber) (stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.subscribers[&notify] = struct{}{}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.subscribers, &notify)
	}
}

func (d *Directory) publish(next *State, changed []string) {
	previous := d.state.Swap(next)
	d.mu.Lock()
	subscribers := slices.Collect(maps.Keys(d.subscribers))
	d.mu.Unlock()
	for _, key := range changed {
		before, after := previous.find(key), next.find(key)
		if before == after {
			continue
		}
		for _, notify := range subscribers {
			(*notify)(key, before, after)
		}
	}
}
