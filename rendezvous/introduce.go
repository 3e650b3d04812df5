package rendezvous

import (
	"context"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// Watch calls notify once, when the listeners at a name next change, unless stop
// is called first. notify must not block.
func (s *Service) Watch(namespace string, path names.Path, notify func()) (stop func()) {
	key := registry.Key(namespace, path)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[key] == nil {
		s.watchers[key] = map[*func()]struct{}{}
	}
	s.watchers[key][&notify] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.watchers[key], &notify); len(s.watchers[key]) == 0 {
			delete(s.watchers, key)
		}
	}
}

// Resolve returns the listeners at a name, for a consumer that may send to it. A
// name at which nothing lives has none.
func (s *Service) Resolve(ctx context.Context, namespace string, path names.Path) (wire.Endpoint, error) {
	state := s.Directory.State()
	key := registry.Key(namespace, path)
	serving := false
	for _, listener := range listenersOf(state, key) {
		serving = serving || listener.Serving()
	}
	if !serving && s.Directory.Refresh(ctx, state) {
		state = s.Directory.State()
	}
	endpoint := endpointTable.Get(state, key)
	if endpoint == nil {
		if leaf := s.Tree.Find(namespace, path); leaf != nil && leaf.Path.Equal(path) && !leaf.Kind.IsEndpoint() {
			return wire.Endpoint{}, fault.New(fault.NotAllowed, "/%s is a %s, not a relay endpoint; use `halfway send` and `halfway receive`", path, leaf.Kind)
		}
		return wire.Endpoint{}, nil
	}
	resolved := wire.Endpoint{Kind: endpoint.Kind}
	for _, l := range listenersOf(state, key) {
		peer := wire.Peer{Fingerprint: l.Fingerprint, Key: l.Key, Credential: l.Credential, ExpiresIn: expiresIn(l.Expires), Node: l.InNode}
		resolved.Listeners = append(resolved.Listeners, wire.Listener{Instance: l.Instance, Peer: peer, Draining: l.Draining, Lost: !l.Lost.IsZero()})
	}
	return resolved, nil
}

func expiresIn(expires time.Time) time.Duration {
	if expires.IsZero() {
		return 0
	}
	return max(time.Until(expires), 1)
}

// Introduce offers a consumer, who may send to the name, to one of its listeners.
// It returns the consumer's ticket.
func (s *Service) Introduce(ctx context.Context, namespace string, path names.Path, instance string, consumer wire.Peer) (wire.Ticket, error) {
	listener := listenerTable.Get(s.Directory.State(), listenerKey(registry.Key(namespace, path), instance))
	if listener == nil || !listener.Lost.IsZero() {
		return wire.Ticket{}, fault.New(fault.NoListener, "the listener of /%s is not connected to the node", path)
	}
	m, err := s.arrange(namespace, listener.Registration, consumer.Credential, listener.Credential)
	if err != nil {
		return wire.Ticket{}, err
	}
	offer := Offer{m.tickets[1], consumer}
	if listener.Node == s.Node {
		err = s.Deliver(listener.Registration, offer)
	} else {
		err = s.Cluster.Deliver(ctx, listener.Node, listener.Registration, offer)
	}
	if err != nil {
		m.cancel()
	}
	return m.tickets[0], err
}

// Deliver passes an offer to a listener that this node holds.
func (s *Service) Deliver(registration string, offer Offer) error {
	r := s.registration(registration)
	if r == nil {
		return fault.New(fault.NoListener, "the listener is no longer connected to the node")
	}
	r.request.Holder.Offer(r.request.Instance, offer)
	return nil
}
