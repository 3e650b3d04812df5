// Package cluster lets nodes that share a store act as one: who is alive, who owns
// each namespace's entities, and how one node reaches another.
//
// It has no consensus of its own. Every decision is a serializable update of the
// directory, and no clock is compared with another machine's: a node counts as
// alive while the others see its heartbeat change.
package cluster

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/pki"
	"example.com/halfway/internal/wait"
)

const (
	beatInterval = time.Second
	// leaseTime runs from before a heartbeat is sent, and evictAfter from after it is
	// seen, so a node has stopped serving by the time that another takes over.
	leaseTime  = 4 * time.Second
	evictAfter = 5 * time.Second

	memberTable directory.Table[Member] = "member/"
)

// Member is a running node.
type Member struct {
	ID string `json:"id"`
	// Host is what agents dial, and Address what other nodes do.
	Host    string    `json:"host"`
	Address string    `json:"address"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Leaving bool      `json:"leaving,omitempty"`
	Beat    uint64    `json:"beat,omitempty"`
}

// Config is what a Cluster needs.
type Config struct {
	Self      Member
	Directory *directory.Directory
	Authority *pki.Authority
	// Shared is false for the embedded store. Its node is a cluster of one that owns
	// everything, and writes no heartbeat.
	Shared bool
	Log    *slog.Logger
}

// Cluster is one node's view. It is safe for concurrent use.
type Cluster struct {
	Config
	peers  *peers
	joined time.Time
	// leasedFor is how long after joined this node's leases last.
	leasedFor atomic.Int64
	leaving   atomic.Bool
	releasing sync.Map // the terms that this node is giving up

	// Heartbeats only.
	beats  uint64
	seen   map[string]sighting
	steady time.Time // since when the store has answered without a gap
	last   time.Time

	stop    context.CancelFunc
	beating sync.WaitGroup
}

type sighting struct {
	beat uint64
	at   time.Time
}

// Join announces the node, and keeps doing so until Close.
func Join(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{Config: config, joined: time.Now(), seen: map[string]sighting{}}
	c.peers = newPeers(c)
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.stop = stop
	if !c.Shared {
		return c, nil
	}
	if err := c.beat(ctx); err != nil {
		stop()
		return nil, err
	}
	context.AfterFunc(running, memberTable.Subscribe(c.Directory, func(id string, _, after *Member) {
		if after == nil {
			c.peers.cut(id)
		}
	}))
	c.beating.Go(func() {
		for range wait.Every(running, beatInterval) {
			_ = c.beat(running) // the directory reports an absent store
		}
	})
	return c, nil
}

// beat renews this node's leases, and evicts the nodes that have not renewed theirs.
func (c *Cluster) beat(ctx context.Context) error {
	began := time.Now()
	// A silence that this node could not have heard is not held against the others.
	if began.Sub(c.last) > leaseTime {
		c.steady = began
	}
	c.beats++
	var evicted []string
	err := c.Directory.Update(ctx, func(tx *directory.Tx) error {
		self := c.Self
		self.Beat, self.Leaving = c.beats, c.leaving.Load()
		memberTable.Put(tx, self.ID, self)
		evicted = nil
		for id, member := range memberTable.All(&tx.State, "") {
			seen := c.seen[id]
			if id != self.ID && seen.beat == member.Beat && began.Sub(seen.at) >= evictAfter && began.Sub(c.steady) >= evictAfter {
				evicted = append(evicted, id)
			}
		}
		remove(tx, evicted...)
		return nil
	})
	if err != nil {
		return err
	}
	c.leasedFor.Store(int64(began.Sub(c.joined) + leaseTime))
	c.last = began
	for _, id := range evicted {
		c.Log.Warn("a node has stopped answering; its namespaces are taken over", "node", id)
	}
	seen := map[string]sighting{}
	for id, member := range memberTable.All(c.Directory.State(), "") {
		if seen[id] = c.seen[id]; seen[id].beat != member.Beat {
			seen[id] = sighting{member.Beat, time.Now()}
		}
	}
	c.seen = seen
	return nil
}

func remove(tx *directory.Tx, ids ...string) {
	for _, id := range ids {
		memberTable.Delete(tx, id)
	}
	for _, id := range ids {
		for _, namespace := range leasesOf(&tx.State, id) {
			assign(tx, namespace)
		}
	}
}

// Close leaves the cluster. The node must have stopped serving its namespaces.
func (c *Cluster) Close() {
	c.stop()
	c.beating.Wait()
	c.peers.close()
	if c.Shared {
		c.leasedFor.Store(0)
		// If this fails, the others notice the silence.
		_ = c.Directory.Update(context.Background(), func(tx *directory.Tx) error {
			remove(tx, c.Self.ID)
			return nil
		})
	}
}

// Forget removes all nodes and leases from a restored directory, whose nodes must
// not take those of the original for their own.
func Forget(tx *directory.Tx) {
	memberTable.DeleteAll(tx, "")
	leaseTable.DeleteAll(tx, "")
}

func (c *Cluster) member(id string) *Member {
	if !c.Shared {
		return nil
	}
	return memberTable.Get(c.Directory.State(), id)
}

// Alive reports whether another node has yet to be evicted.
func (c *Cluster) Alive(id string) bool { return c.member(id) != nil }

// Status is a node with what it owns.
type Status struct {
	Member
	Namespaces []string `json:"namespaces"`
	// Unreachable is set by MarkUnreachable.
	Unreachable bool `json:"unreachable,omitempty"`
}

// Members returns the running nodes. Namespaces is nil in a cluster of one.
func (c *Cluster) Members() (all []Status) {
	if !c.Shared {
		return []Status{{Member: c.Self}}
	}
	state := c.Directory.State()
	for id, member := range memberTable.All(state, "") {
		status := Status{Member: *member, Namespaces: append([]string{}, leasesOf(state, id)...)}
		status.Beat = 0
		all = append(all, status)
	}
	slices.SortFunc(all, func(a, b Status) int { return a.Started.Compare(b.Started) })
	return all
}

// MarkUnreachable marks the members that this node cannot connect to, although they reach the database.
func (c *Cluster) MarkUnreachable(ctx context.Context, members []Status) {
	var probing sync.WaitGroup
	for i := range members {
		if member := &members[i]; member.ID != c.Self.ID && !member.Leaving {
			probing.Go(func() { member.Unreachable = !c.peers.answers(ctx, member.ID) })
		}
	}
	probing.Wait()
}

// Hosts returns where an agent may find the cluster.
func (c *Cluster) Hosts() (hosts []string) {
	for _, member := range memberTable.All(c.Directory.State(), "") {
		if c.Shared && !member.Leaving && !slices.Contains(hosts, member.Host) {
			hosts = append(hosts, member.Host)
		}
	}
	return hosts
}

// OnChange calls notify when a node joins, starts to leave or goes. It must not block.
func (c *Cluster) OnChange(notify func()) (stop func()) {
	return memberTable.Subscribe(c.Directory, func(_ string, before, after *Member) {
		if before == nil || after == nil || before.Leaving != after.Leaving {
			notify()
		}
	})
}
