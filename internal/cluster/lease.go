package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
)

// leaseTable is by namespace. A lease lasts while its node's heartbeat does.
const leaseTable directory.Table[lease] = "lease/"

var errMoving = errors.New("moving to another node")

type lease struct {
	Node string `json:"node"`
	// Term is new with each assignment, so that a node to which a namespace returns
	// does not go on from what it remembers.
	Term string `json:"term"`
}

func leasesOf(state *directory.State, node string) (namespaces []string) {
	for namespace, l := range leaseTable.All(state, "") {
		if l.Node == node {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}

// idlest returns the node that stays and has the fewest leases, or "".
func idlest(state *directory.State) (id string, leases int) {
	counts := map[string]int{}
	for _, l := range leaseTable.All(state, "") {
		counts[l.Node]++
	}
	var best *Member
	for _, member := range memberTable.All(state, "") {
		// Among equals the youngest, which a rolling restart has already passed.
		if !member.Leaving && (best == nil || counts[member.ID] < leases || counts[member.ID] == leases && member.Started.After(best.Started)) {
			best, id, leases = member, member.ID, counts[member.ID]
		}
	}
	return id, leases
}

func assign(tx *directory.Tx, namespace string) {
	leaseTable.Delete(tx, namespace)
	if node, _ := idlest(&tx.State); node != "" {
		leaseTable.Put(tx, namespace, lease{node, rand.Text()})
	}
}

// Holder returns the node that has a namespace's lease, or "" if none has.
func (c *Cluster) Holder(namespace string) string {
	if !c.Shared {
		return c.Self.ID
	}
	if l := leaseTable.Get(c.Directory.State(), namespace); l != nil {
		return l.Node
	}
	return ""
}

// Owner is Holder, giving the namespace to a node if none has it.
func (c *Cluster) Owner(ctx context.Context, namespace string) (string, error) {
	if holder := c.Holder(namespace); holder != "" {
		return holder, nil
	}
	err := c.Directory.Update(ctx, func(tx *directory.Tx) error {
		if leaseTable.Get(&tx.State, namespace) == nil {
			assign(tx, namespace)
		}
		return nil
	})
	holder := c.Holder(namespace)
	if err == nil && holder == "" {
		err = fault.New(fault.Unavailable, "every node is shutting down; try again")
	}
	return holder, err
}

// Lease returns a quick test of whether this node still has the lease that it has
// now. It fails if the node has none.
func (c *Cluster) Lease(namespace string) (held func() bool, err error) {
	if !c.Shared {
		return func() bool { return true }, nil
	}
	// The time is read before the record: whatever renewed it has then been seen too.
	fresh := func() bool { return time.Since(c.joined) < time.Duration(c.leasedFor.Load()) }
	wasFresh, mine := fresh(), leaseTable.Get(c.Directory.State(), namespace)
	if !wasFresh {
		return nil, fault.New(fault.Unavailable, "this node cannot reach the store; try again")
	}
	if mine == nil || mine.Node != c.Self.ID || c.isReleasing(mine) {
		return nil, fault.New(fault.Unavailable, "namespace %s is %w; try again", namespace, errMoving)
	}
	return func() bool {
		if !fresh() {
			return false
		}
		current := leaseTable.Get(c.Directory.State(), namespace)
		return current != nil && *current == *mine
	}, nil
}

func (c *Cluster) isReleasing(l *lease) bool {
	_, releasing := c.releasing.Load(l.Term)
	return releasing
}

// OnLease calls notify when a namespace changes hands. It must not block.
func (c *Cluster) OnLease(notify func()) (stop func()) {
	return leaseTable.Subscribe(c.Directory, func(string, *lease, *lease) { notify() })
}

// release gives up leases once stop has stopped serving each.
func (c *Cluster) release(ctx context.Context, namespaces []string, stop func(namespace string), next func(*directory.Tx, string)) error {
	held := map[string]lease{}
	for _, namespace := range namespaces {
		if l := leaseTable.Get(c.Directory.State(), namespace); l != nil && l.Node == c.Self.ID {
			held[namespace] = *l
			c.releasing.Store(l.Term, true)
			defer c.releasing.Delete(l.Term)
			stop(namespace)
		}
	}
	if len(held) == 0 {
		return nil
	}
	err := c.Directory.Update(ctx, func(tx *directory.Tx) error {
		for namespace, mine := range held {
			if l := leaseTable.Get(&tx.State, namespace); l != nil && *l == mine {
				next(tx, namespace)
			}
		}
		return nil
	})
	if err != nil {
		c.leasedFor.Store(0) // it may have been stored all the same, which the next heartbeat shows
	}
	return err
}

// Drop gives up the lease of a namespace that no longer exists.
func (c *Cluster) Drop(ctx context.Context, namespace string) error {
	if !c.Shared {
		return nil
	}
	return c.release(ctx, []string{namespace}, func(string) {}, leaseTable.Delete)
}

// Balance hands one namespace to another node if this one has two more than it.
func (c *Cluster) Balance(ctx context.Context, stop func(namespace string)) error {
	state := c.Directory.State()
	mine := leasesOf(state, c.Self.ID)
	if node, fewest := idlest(state); !c.Shared || node == "" || len(mine) < fewest+2 || !c.peers.answers(ctx, node) {
		return nil
	}
	return c.release(ctx, mine[len(mine)-1:], stop, assign)
}

// HandOver gives every namespace to the other nodes, if there are any, and takes no more.
func (c *Cluster) HandOver(ctx context.Context, stop func(namespace string)) error {
	if c.leaving.Store(true); !c.Shared {
		return nil
	}
	err := c.Directory.Update(ctx, func(tx *directory.Tx) error {
		if self := memberTable.Get(&tx.State, c.Self.ID); self != nil {
			leaving := *self
			leaving.Leaving = true
			memberTable.Put(tx, c.Self.ID, leaving)
		}
		return nil
	})
	if successor, _ := idlest(c.Directory.State()); err != nil || successor == "" {
		return err
	}
	return c.release(ctx, leasesOf(c.Directory.State(), c.Self.ID), stop, assign)
}
