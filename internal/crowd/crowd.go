// Package crowd bounds what strangers hold. When every seat is taken, the party
// that holds the most gives one up, so a flood displaces only itself and a newcomer
// is always served.
package crowd

import (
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
	holders map[Party]*holder
	ranks   [][]*holder // by the number of seats held, less one; the last is not empty
	seated  int
	evicted int64
}

type holder struct {
	party      Party
	idle, busy list.List // of *Seat, longest in that state first
	place      int       // in its rank
}

func (h *holder) count() int { return h.idle.Len() + h.busy.Len() }

// Seat is one connection, request or flow.
type Seat struct {
	crowd  *Crowd
	holder *holder
	cut    func()

	// Guarded by the crowd's mutex. queue is nil once the seat is given up.
	queue *list.List
	place *list.Element
}

// New returns a crowd with limit seats, which must be at least one.
func New(limit int) *Crowd { return &Crowd{limit: limit, holders: map[Party]*holder{}} }

// Admit returns a busy seat. cut is called if the seat is taken away, perhaps just
// after Leave, and must not block.
func (c *Crowd) Admit(party Party, cut func()) *Seat {
	c.mu.Lock()
	var victim *Seat
	if c.seated >= c.limit {
		victim = c.victimLocked()
		victim.leaveLocked()
		c.evicted++
	}
	h := c.holders[party]
	if h == nil {
		h = &holder{party: party}
		c.holders[party] = h
	}
	seat := &Seat{crowd: c, holder: h, cut: cut, queue: &h.busy}
	c.recountLocked(h, func() { seat.place = h.busy.PushBack(seat) })
	c.mu.Unlock()
	if victim != nil {
		victim.cut()
	}
	return seat
}

func (c *Crowd) victimLocked() *Seat {
	h := c.ranks[len(c.ranks)-1][0]
	first := h.idle.Front()
	if first == nil {
		first = h.busy.Front()
	}
	seat, _ := first.Value.(*Seat)
	return seat
}

// recountLocked moves a holder to the rank that it has after change.
func (c *Crowd) recountLocked(h *holder, change func()) {
	before := h.count()
	if before > 0 {
		rank := c.ranks[before-1]
		last := rank[len(rank)-1]
		rank[h.place], last.place = last, h.place
		c.ranks[before-1] = rank[:len(rank)-1]
	}
	change()
	after := h.count()
	if c.seated += after - before; after > len(c.ranks) {
		c.ranks = append(c.ranks, nil)
	}
	if after == 0 {
		delete(c.holders, h.party)
	} else {
		h.place, c.ranks[after-1] = len(c.ranks[after-1]), append(c.ranks[after-1], h)
	}
	if top := len(c.ranks) - 1; len(c.ranks[top]) == 0 {
		c.ranks = c.ranks[:top]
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
	}
}

// Leave gives up the seat. It may be called more than once.
func (s *Seat) Leave() {
	s.crowd.mu.Lock()
	defer s.crowd.mu.Unlock()
	s.leaveLocked()
}

func (s *Seat) leaveLocked() {
	if s.queue != nil {
		s.crowd.recountLocked(s.holder, func() { s.queue.Remove(s.place) })
		s.queue = nil
	}
}
