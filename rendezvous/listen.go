package rendezvous

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

const (
	// MaxListeners bounds those of one endpoint.
	MaxListeners = 1000
	// ProbeTimeout is how long a listener has to answer before its own key may replace it.
	ProbeTimeout = 2 * time.Second

	maxInstance = 64
)

// Offer tells a listener that a consumer is waiting at a ticket.
type Offer struct {
	Ticket wire.Ticket `json:"ticket"`
	Peer   wire.Peer   `json:"peer"`
}

// Holder is where a listener is reached on this node.
type Holder interface {
	// Offer must not block.
	Offer(instance string, offer Offer)
	// Probe reports whether the listener answers before ctx ends.
	Probe(ctx context.Context) bool
	// Dropped says that the registration was taken away. It must not block.
	Dropped(instance string)
}

// Request is a listener's wish to serve a name.
type Request struct {
	wire.Listen
	Grant keys.Grant
	Path  names.Path
	// Instance stays the same when the listener reconnects.
	Instance string
	Address  string
	// InNode says that the node is the listener's end of its links.
	InNode bool
	Holder Holder
}

// Registration is a listener that this node holds.
type Registration struct {
	// Public is where callers without an agent find the endpoint, or nil.
	Public *wire.PublicAddress

	service *Service
	id, key string
	request Request
	release func()
}

// occupied is the refusal of a name whose one listener has the caller's own key.
type occupied struct {
	error
	by *Listener
}

func (o occupied) Unwrap() error { return o.error }

// Listen registers a listener. The caller watches the grant, and ends the
// registration when it does.
func (s *Service) Listen(ctx context.Context, request Request) (_ *Registration, err error) {
	if err := request.Grant.Allow(keys.Listen, request.Path); err != nil {
		return nil, err
	}
	if !request.Kind.IsEndpoint() || request.Instance == "" || len(request.Instance) > maxInstance {
		return nil, fault.New(fault.Invalid, "this node has no endpoints of kind %.40q, or the listener has no id; upgrade the node", request.Kind)
	}
	if err := s.allowFront(request.Grant, request.Path, request.Listen); err != nil {
		return nil, err
	}
	r := &Registration{service: s, id: rand.Text(), request: request}
	r.key = listenerKey(registry.Key(request.Grant.Namespace, request.Path), request.Instance)
	// Held before it is stored, so that the sweeper never finds a record without it.
	s.mu.Lock()
	if r.release, err = s.reserveLocked(request.Grant.Namespace, ResourceListeners, MaxRegistrations); err == nil {
		s.registrations[r.id] = r
	}
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}

	var silent string
	admit := func(tx *directory.Tx) error { return r.admit(tx, silent) }
	err = s.Directory.Note(ctx, admit)
	if taken, ok := errors.AsType[occupied](err); ok && !s.answers(ctx, taken.by) {
		silent = taken.by.Registration
		err = s.Directory.Note(ctx, admit)
	}
	if err != nil {
		r.forget()
		return nil, err
	}
	r.record("listener registered")
	return r, nil
}

func (s *Service) answers(ctx context.Context, listener *Listener) bool {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	if listener.Node != s.Node {
		return s.Cluster.Probe(ctx, listener.Node, listener.Registration)
	}
	return s.Probe(ctx, listener.Registration)
}

// Probe reports whether a listener that this node holds still answers.
func (s *Service) Probe(ctx context.Context, registration string) bool {
	r := s.registration(registration)
	return r != nil && r.request.Holder.Probe(ctx)
}

func (s *Service) registration(id string) *Registration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.registrations[id]
}

// admit stores the listener, if the endpoint's other listeners allow it. silent is
// a registration that did not answer a probe.
func (r *Registration) admit(tx *directory.Tx, silent string) error {
	q, key := r.request, endpointOf(r.key)
	if keys.NamespaceIn(&tx.State, q.Grant.Namespace) == nil {
		return fault.New(fault.Unauthorized, "namespace %q has been deleted", q.Grant.Namespace)
	}
	listener := Listener{
		Instance: q.Instance, Registration: r.id, Node: r.service.Node, InNode: q.InNode, Key: q.Grant.KeyName, Credential: q.Grant.Credential,
		Fingerprint: q.Fingerprint, Expires: q.Grant.Expires, Address: q.Address, Since: time.Now().UTC(), Draining: q.Draining,
	}
	endpoint, others := endpointTable.Get(&tx.State, key), listenersOf(&tx.State, key)
	returning := listenerTable.Get(&tx.State, r.key)
	if returning == nil && len(others) >= MaxListeners {
		// A listener that restarts has a new id, and must not be kept out by its former self.
		if i := slices.IndexFunc(others, func(l *Listener) bool { return !l.Lost.IsZero() && l.Key == listener.Key }); i >= 0 {
			listenerTable.Delete(tx, listenerKey(key, others[i].Instance))
			others = slices.Delete(others, i, i+1)
		}
	}
	var err error
	switch {
	case returning != nil && returning.Key != listener.Key:
		err = fault.New(fault.Conflict, "another key's listener has that id; restart this one")
	case returning != nil && (returning.Draining == q.Draining || q.Draining):
		listener.Since = returning.Since
	case returning == nil && len(others) >= MaxListeners:
		err = fault.New(fault.Quota, "/%s has its limit of %d listeners; stop some", q.Path, MaxListeners)
	case endpoint != nil && endpoint.Shared && q.Shared && slices.ContainsFunc(others, (*Listener).Serving):
		err = r.checkAlike(endpoint)
	case endpoint != nil && endpoint.Shared && q.Shared && r.checkAlike(endpoint) == nil:
		// It joins those that are draining, or may yet return.
	default:
		if err = r.displace(tx, others, silent); err == nil {
			endpoint, err = r.establish(tx, endpoint)
		}
	}
	if err != nil {
		return err
	}
	r.Public = r.service.publicAddress(endpoint)
	listenerTable.Put(tx, r.key, listener)
	return reconcile(tx, key, &listener)
}

// checkAlike refuses, above all, to make a private service public by joining.
func (r *Registration) checkAlike(endpoint *Endpoint) error {
	if endpoint.Kind != r.request.Kind {
		return fault.New(fault.Conflict, "/%s is of kind %s, not %s; choose another name", endpoint.Path, endpoint.Kind, r.request.Kind)
	}
	if !sameFront(endpoint, r.request.Front) {
		return fault.New(fault.Conflict, "/%s is shared by listeners with other settings for public access; use theirs, or stop them first", endpoint.Path)
	}
	return nil
}

// displace removes the listeners that give way to this one, or says why one does not.
func (r *Registration) displace(tx *directory.Tx, others []*Listener, silent string) error {
	q := r.request
	for _, other := range others {
		own := other.Key == q.Grant.KeyName
		switch {
		case other.Draining:
			continue // it may still have to resume its links
		case other.Serving() && other.Registration != silent:
			err := fault.New(fault.Conflict, "/%s already has a listener; stop it, or start both with --shared", q.Path)
			if own && len(others) == 1 {
				return occupied{err, other}
			}
			return err
		case !own:
			return fault.New(fault.Conflict, "/%s is reserved for key %q, whose listener may return; try again in %s",
				q.Path, other.Key, max(Reservation-r.service.absences.length(other), time.Second).Round(time.Second))
		}
		listenerTable.Delete(tx, listenerKey(endpointOf(r.key), other.Instance))
	}
	return nil
}

// establish makes the endpoint what this listener asks for.
func (r *Registration) establish(tx *directory.Tx, previous *Endpoint) (*Endpoint, error) {
	q := r.request
	if previous != nil {
		removeEndpoint(tx, previous)
	}
	endpoint := Endpoint{q.Grant.Namespace, q.Path, q.Kind, q.Shared, q.Listed, q.Front}
	if err := r.service.claimFront(tx, &endpoint, previous); err != nil {
		return nil, err
	}
	endpointTable.Put(tx, endpoint.key(), endpoint)
	return &endpoint, nil
}

func (r *Registration) record(event string) {
	q := r.request
	r.service.Audit.Info(event, "path", q.Path, "namespace", q.Grant.Namespace, "key", q.Grant.KeyName, "from", q.Address)
}

// forget reports whether the node still held the registration.
func (r *Registration) forget() bool {
	s := r.service
	s.mu.Lock()
	held := s.registrations[r.id] != nil
	delete(s.registrations, r.id)
	s.mu.Unlock()
	r.release()
	return held
}

func (r *Registration) change(ctx context.Context, change func(*Listener) (keep bool)) error {
	return r.service.Directory.Note(ctx, func(tx *directory.Tx) error { return changeListener(tx, r.key, r.id, change) })
}

// Drain stops new consumers from being sent to the listener.
func (r *Registration) Drain(ctx context.Context) error {
	return r.change(ctx, func(l *Listener) bool {
		l.Draining = true
		return true
	})
}

// Remove ends the registration with a goodbye: the name is free at once.
func (r *Registration) Remove(ctx context.Context) error {
	r.record("listener left")
	r.forget()
	return r.change(ctx, func(*Listener) bool { return false })
}

// Lose ends the registration without one: the name stays reserved for its key. If
// that cannot be stored now, the sweeper sees to it.
func (r *Registration) Lose(ctx context.Context) {
	if r.forget() {
		r.record("listener lost")
		_ = r.change(ctx, markLost)
	}
}

func markLost(l *Listener) bool {
	l.Lost = time.Now().UTC()
	return true
}

// listenerChanged tells consumers, and a listener whose record another has taken.
func (s *Service) listenerChanged(key string, before, after *Listener) {
	s.mu.Lock()
	watchers := s.watchers[endpointOf(key)]
	delete(s.watchers, endpointOf(key))
	s.mu.Unlock()
	for notify := range watchers {
		(*notify)()
	}
	if before == nil || after != nil && after.Registration == before.Registration && after.Lost.IsZero() {
		return
	}
	s.abandonMeetings(before.Registration)
	if r := s.registration(before.Registration); r != nil && r.forget() {
		r.request.Holder.Dropped(r.request.Instance)
	}
}
