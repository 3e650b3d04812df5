// Package crowd bounds what strangers hold. Each seat is charged to a party and to a
// namespace. When all are taken, the party or namespace that holds the most gives one
// up, so a flood displaces only itself, a tenant's callers displace only that
// tenant's, and a newcomer is always served.
package crowd

import (
	"cmp"
	"container/list"
	"net/netip"
	"sync"
)

// Party is whoever is charged for a seat.
type Party struct {
	network netip.Addr
	port    int
}

// Address is the party at an address. One IPv6 site has a whole /64.
func Address(addr netip.Addr) Party {
	if addr = addr.Unmap(); addr.Is6() {
		const site = 64
		prefix, _ := addr.Prefix(site) // fails only for a length out of range
		addr = prefix.Addr()
	}
	return Party{network: addr}
}

// Port is the party of all callers of one port, for where addresses can be forged.
func Port(number int) Party { return Party{port: number} }

// Crowd is safe for concurrent use.
type Crowd struct {
	limit int

	mu      sync.Mutex
	holders map[account]*holder
	groups  map[account]*group
	largest ranking[*group]
	seated  int
	evicted int64
}

// account names a holder. A group's has only one of its fields.
type account struct {
	namespace string
	party     Party
}

// group is all the seats of one namespace, or all those of one party.
type group struct {
	account  account
	standing standing[*group] // by the number of seats
	largest  ranking[*holder]
}

// holder is the seats of one party in one namespace.
type holder struct {
	account    account
	idle, busy list.List // of *Seat, longest in that state first
	groups     [2]*group
	standings  [2]standing[*holder] // in each of the groups
}

// Seat is one connection, request or flow.
type Seat struct {
	crowd *Crowd
	cut   func()
	// Guarded by the crowd's mutex. queue is nil once the seat is given up.
	holder *holder
	queue  *list.List
	place  *list.Element
}

// New returns a crowd with limit seats, which must be at least one.
func New(limit int) *Crowd {
	return &Crowd{limit: limit, holders: map[account]*holder{}, groups: map[account]*group{}}
}

// Admit returns a busy seat. namespace may not be empty. cut is called if the seat is
// taken away, perhaps just after Leave, and must not block.
func (c *Crowd) Admit(namespace string, party Party, cut func()) *Seat {
	c.mu.Lock()
	var victim *Seat
	if c.seated >= c.limit {
		h := c.largest.first().largest.first()
		victim, _ = cmp.Or(h.idle.Front(), h.busy.Front()).Value.(*Seat)
		victim.leaveLocked()
		c.evicted++
	}
	seat := &Seat{crowd: c, cut: cut}
	seat.takeLocked(account{namespace, party})
	c.mu.Unlock()
	if victim != nil {
		victim.cut()
	}
	return seat
}

func (c *Crowd) holderLocked(a account) *holder {
	if h := c.holders[a]; h != nil {
		return h
	}
	h := &holder{account: a}
	for i, part := range [...]account{{namespace: a.namespace}, {party: a.party}} {
		g := c.groups[part]
		if g == nil {
			g = &group{account: part}
			g.standing.member, c.groups[part] = g, g
		}
		h.groups[i], h.standings[i].member = g, h
	}
	c.holders[a] = h
	return h
}

// recountLocked ranks a holder that has gained so many seats, or marked one.
func (c *Crowd) recountLocked(h *holder, gained int) {
	// Of two that hold as many, one with an idle seat makes way first.
	score := 2*(h.idle.Len()+h.busy.Len()) + min(h.idle.Len(), 1)
	if c.seated += gained; score == 0 {
		delete(c.holders, h.account)
	}
	for i, g := range h.groups {
		g.largest.set(&h.standings[i], score)
		if c.largest.set(&g.standing, g.standing.score+gained); g.standing.score == 0 {
			delete(c.groups, g.account)
		}
	}
}

// Seated counts the seats that are taken.
func (c *Crowd) Seated() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seated
}

// Evicted counts those that have ever been taken away.
func (c *Crowd) Evicted() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.evicted
}

// Mark says whether the seat is idle from now on. A party gives up its idle seats
// first, and of those the one that was marked longest ago.
func (s *Seat) Mark(idle bool) {
	s.crowd.mu.Lock()
	defer s.crowd.mu.Unlock()
	queue := &s.holder.busy
	if idle {
		queue = &s.holder.idle
	}
	if s.queue == queue {
		queue.MoveToBack(s.place)
	} else if s.queue != nil {
		s.queue.Remove(s.place)
		s.queue, s.place = queue, queue.PushBack(s)
		s.crowd.recountLocked(s.holder, 0)
	}
}

// Charge moves a busy seat to a namespace, for a connection that turns out to be there.
func (s *Seat) Charge(namespace string) {
	s.crowd.mu.Lock()
	defer s.crowd.mu.Unlock()
	if was := s.holder.account; s.queue != nil && was.namespace != namespace {
		s.leaveLocked()
		s.takeLocked(account{namespace, was.party})
	}
}

func (s *Seat) takeLocked(a account) {
	h := s.crowd.holderLocked(a)
	s.holder, s.queue, s.place = h, &h.busy, h.busy.PushBack(s)
	s.crowd.recountLocked(h, 1)
}

// Leave gives up the seat. It may be called more than once.
func (s *Seat) Leave() {
	s.crowd.mu.Lock()
	defer s.crowd.mu.Unlock()
	s.leaveLocked()
}

func (s *Seat) leaveLocked() {
	if s.queue != nil {
		s.queue.Remove(s.place)
		s.queue = nil
		s.crowd.recountLocked(s.holder, -1)
	}
}
