package broker

import (
	"github.com/google/btree"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// Source is where messages are taken from: a queue, subscription or buffer, or
// one of its dead-letter queues.
type Source struct {
	entity *Entity // fixed, as is part
	part   Part

	// The rest is guarded by Broker.mu.
	all                         run
	lane                        lane // unused where there are sessions
	locked, deferred, scheduled int
	slab                        []entry // unused yet
	receivers                   map[*Receiver]struct{}
	forwarder                   *Receiver
	// patches has the patch of each locked entry that has one, so that settling
	// can add to it without reading the store.
	patches map[*entry][]byte

	sessions  map[string]*session
	holders   map[*Session]struct{}
	listed    *btree.BTreeG[*session] // by id
	free      *btree.BTreeG[*session] // that have a message ready and no holder, oldest first
	acceptors fifo[*acceptor]
}

func (s *Source) init(e *Entity, part Part) {
	s.entity, s.part, s.lane.source = e, part, s
	if s.RequiresSession() {
		s.initSessions()
	}
}

// Entity returns the entity that s is part of.
func (s *Source) Entity() *Entity { return s.entity }

// Part returns which part of its entity s is.
func (s *Source) Part() Part { return s.part }

// String returns the address of s.
func (s *Source) String() string { return s.entity.path.String() + s.part.Suffix() }

// RequiresSession reports whether messages are taken only through a Session.
func (s *Source) RequiresSession() bool { return s.part == Main && s.entity.settings.Load().Sessions }

// checkReceive says whether messages may be taken from s, in a session or not.
func (s *Source) checkReceive(inSession bool) error {
	e := s.entity
	switch {
	case e.kind == Topic:
		return fault.New(fault.NotAllowed, "%s is a topic; receive from one of its subscriptions", e.path)
	case e.kind == Hub:
		return errIsHub(e)
	case !e.settings.Load().Status.takesReceives():
		return fault.New(fault.Disabled, "%s %s is disabled for receiving; set its status to Active", e.kind, e.path)
	case !s.target().IsZero():
		return fault.New(fault.NotAllowed, "%s forwards its messages; receive them from %s", s, s.target().Path)
	case s.RequiresSession() && !inSession:
		// Azure's clients know the first sentence.
		return fault.New(fault.NotAllowed,
			"It is not possible for an entity that requires sessions to create a non-sessionful message receiver. Accept a session of %s.", s)
	case inSession && !s.RequiresSession():
		return fault.New(fault.NotAllowed, "%s has no sessions; receive without one", s)
	}
	return nil
}

// reconfigure makes s follow its entity's settings.
func (s *Source) reconfigure() {
	if err := s.checkReceive(s.RequiresSession()); err != nil {
		s.evict(err)
	}
	if s.shouldForward() {
		s.startForwarding()
	} else {
		s.stopForwarding()
	}
}

// evict ends the receivers and sessions of s.
func (s *Source) evict(err error) {
	for s.acceptors.len() > 0 {
		s.acceptors.pop().result <- err
		s.entity.attach(-1)
	}
	for r := range s.receivers {
		r.end(err)
	}
	for holder := range s.holders {
		holder.end(err, false)
	}
}

// oldest returns when the next message for a receiver was enqueued, or 0.
func (s *Source) oldest() int64 {
	next := s.lane.ready.first()
	if s.free != nil {
		if session, ok := s.free.Min(); ok {
			next = session.lane.ready.first()
		}
	}
	if next == nil {
		return 0
	}
	return next.enqueuedAt
}

// An entry is owned by an entity, listed in one of its sources, and there
// either placed (ready, or waiting for its time or for a call by number) or
// locked. Each pair of methods below does and undoes one of these.

func (e *Entity) own(entry *entry) {
	e.retain(entry.body)
	e.retain(entry.extra().patch)
	e.charge(entryCost)
	e.bytes += entry.size() + entryCost
	if entry.session != nil {
		entry.session.entries++
	}
}

func (e *Entity) disown(entry *entry) {
	e.release(entry.body)
	e.release(entry.extra().patch)
	e.charge(-entryCost)
	e.bytes -= entry.size() + entryCost
	if entry.session != nil {
		entry.session.entries--
		entry.session.lane.stir()
	}
}

func (s *Source) list(e *entry) {
	e.part = s.part
	s.all.add(e)
	s.countState(e, 1)
	if session := s.laneOf(e).session; session != nil {
		session.all.add(e)
	}
}

func (s *Source) unlist(e *entry) {
	s.all.remove(e)
	s.countState(e, -1)
	if session := s.laneOf(e).session; session != nil {
		session.all.remove(e)
	}
	s.entity.wakeSenders()
}

func (s *Source) countState(e *entry, change int) {
	switch e.state {
	case message.Deferred:
		s.deferred += change
	case message.Scheduled:
		s.scheduled += change
	case message.Active:
	}
}

func (s *Source) laneOf(e *entry) *lane {
	if e.session != nil && s.part == Main {
		return &e.session.lane
	}
	return &s.lane
}

func (s *Source) place(e *entry) {
	switch notBefore := e.extra().notBefore; {
	case notBefore != 0:
		s.entity.setDeadline(e, notBefore)
	case e.state == message.Active:
		lane := s.laneOf(e)
		lane.ready.add(e)
		lane.stir()
		if s.expires(e) {
			s.entity.setDeadline(e, e.expiresAt)
		}
	}
}

// withdraw undoes place, or takes e's lock away.
func (s *Source) withdraw(e *entry) {
	s.entity.clearDeadline(e)
	lane := s.laneOf(e)
	if e.lock == 0 {
		lane.ready.remove(e)
	} else {
		e.lock = 0
		s.locked--
		delete(s.patches, e)
		if lane.session != nil {
			lane.session.locked.remove(e)
		}
	}
	if lane.session != nil {
		lane.stir()
	}
}

func (s *Source) expires(e *entry) bool { return e.expiresAt != 0 && s.part == Main }

func (s *Source) expired(e *entry) bool { return s.expires(e) && e.expiresAt <= s.entity.b.now }

// index gives s an entry that is stored already.
func (s *Source) index(value entry) {
	e := s.allocate(value)
	s.entity.own(e)
	s.list(e)
	s.place(e)
}

// add enqueues a new entry.
func (s *Source) add(e entry) {
	s.index(e)
	s.save(&e)
}

// remove deletes an entry that has been withdrawn.
func (s *Source) remove(e *entry) {
	s.unlist(e)
	s.erase(e)
	s.entity.disown(e)
}

// erase has e left out of its page.
func (s *Source) erase(e *entry) {
	s.save(e)
	// Until now the last entry has itself recorded the last number.
	if e.sequence == s.entity.lastSequence {
		s.entity.saveCounter()
	}
}

// relist lists, places and saves an entry that was unlisted and then changed.
func (s *Source) relist(e *entry) {
	e = s.allocate(*e)
	s.list(e)
	s.place(e)
	s.save(e)
}

// move takes a withdrawn entry to a dead-letter queue of the same entity.
func (s *Source) move(e *entry, to Part, why reason) {
	s.unlist(e)
	e.state, e.reason = message.Active, why
	e.setNotBefore(0)
	s.entity.Source(to).relist(e)
	s.entity.counters.DeadLettered++
}

// requeue takes a withdrawn entry to the end of the main queue, as if sent now.
func (s *Source) requeue(e *entry) {
	entity := s.entity
	s.unlist(e)
	s.erase(e)
	if e.expiresAt != 0 {
		e.expiresAt += entity.b.now - e.enqueuedAt
	}
	entity.lastSequence++
	e.sequence, e.enqueuedAt, e.state = entity.lastSequence, entity.b.now, message.Active
	e.setNotBefore(0)
	entity.Source(Main).relist(e)
}

// expire disposes of a withdrawn entry whose time to live has run out.
func (s *Source) expire(e *entry) {
	s.entity.counters.Expired++
	if s.entity.settings.Load().DeadLetterExpired {
		s.move(e, DeadLetters, timeToLiveExpired)
	} else {
		s.remove(e)
	}
}

// retry counts a failed delivery of a withdrawn entry, and places it again or
// dead-letters it.
func (s *Source) retry(e *entry) {
	if s.part == Main {
		if e.deliveries++; int(e.deliveries) >= s.entity.settings.Load().MaxDeliveries {
			s.move(e, DeadLetters, tooManyDeliveries)
			return
		}
	}
	s.place(e)
	s.save(e)
}
