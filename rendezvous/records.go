package rendezvous

import (
	"iter"
	"strings"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// Endpoints and departures are at registry.Key; a listener is at that key, a
// separator that no path holds, and its instance.
const (
	endpointTable  directory.Table[Endpoint]  = "endpoint/"
	listenerTable  directory.Table[Listener]  = "listener/"
	departureTable directory.Table[Departure] = "departure/"

	instanceSeparator = "#"
)

// Endpoint is what its first listener fixed.
type Endpoint struct {
	Namespace string     `json:"namespace"`
	Path      names.Path `json:"path"`
	Kind      wire.Kind  `json:"kind"`
	Shared    bool       `json:"shared,omitempty"`
	Listed    bool       `json:"listed,omitempty"`
	Front     wire.Front `json:"front,omitzero"`
}

func (e *Endpoint) key() string { return registry.Key(e.Namespace, e.Path) }

// Listener is one that is serving an endpoint, or may return to.
type Listener struct {
	Instance string `json:"instance"`
	// Registration is new each time the instance registers, on Node.
	Registration string          `json:"registration"`
	Node         string          `json:"node"`
	InNode       bool            `json:"inNode,omitempty"` // the node stands in for it
	Key          string          `json:"key"`
	Credential   string          `json:"credential"`
	Fingerprint  sas.Fingerprint `json:"fingerprint"`
	Expires      time.Time       `json:"expires,omitzero"`
	Address      string          `json:"address"`
	Since        time.Time       `json:"since"`
	Draining     bool            `json:"draining,omitempty"`
	// Lost is when its control channel ended without a goodbye.
	Lost time.Time `json:"lost,omitzero"`
}

// Serving reports whether the listener takes new streams.
func (l *Listener) Serving() bool { return l.Lost.IsZero() && !l.Draining }

// Departure remembers the last listener of an endpoint that has none serving.
type Departure struct {
	Path     names.Path `json:"path"`
	Kind     wire.Kind  `json:"kind"`
	Key      string     `json:"key"`
	Address  string     `json:"address"`
	LastSeen time.Time  `json:"lastSeen"`
}

func listenerKey(endpoint, instance string) string { return endpoint + instanceSeparator + instance }

func endpointOf(listenerKey string) string {
	endpoint, _, _ := strings.Cut(listenerKey, instanceSeparator)
	return endpoint
}

func listenersOf(state *directory.State, endpoint string) (all []*Listener) {
	for _, listener := range listenerTable.All(state, endpoint+instanceSeparator) {
		all = append(all, listener)
	}
	return all
}

// changeListener applies change to a listener's record, if it is still that of the
// registration. If change returns false, the record is removed.
func changeListener(tx *directory.Tx, key, registration string, change func(*Listener) (keep bool)) error {
	stored := listenerTable.Get(&tx.State, key)
	if stored == nil || stored.Registration != registration {
		return nil
	}
	listener := *stored
	if change(&listener) {
		listenerTable.Put(tx, key, listener)
	} else {
		listenerTable.Delete(tx, key)
	}
	return reconcile(tx, endpointOf(key), stored)
}

// reconcile makes an endpoint's name follow its listeners, after last has changed.
func reconcile(tx *directory.Tx, key string, last *Listener) error {
	endpoint := endpointTable.Get(&tx.State, key)
	present, serving := false, false
	for _, listener := range listenerTable.All(&tx.State, key+instanceSeparator) {
		if present, serving = true, listener.Serving(); serving {
			break
		}
	}
	if serving {
		departureTable.Delete(tx, key)
	} else if last.Lost.IsZero() {
		departureTable.Put(tx, key, Departure{endpoint.Path, endpoint.Kind, last.Key, last.Address, time.Now().UTC()})
	}
	if !present {
		removeEndpoint(tx, endpoint)
		return nil
	}
	return registry.Put(tx, endpoint.Namespace, registry.Leaf{
		Path: endpoint.Path, Kind: endpoint.Kind, Listed: endpoint.Listed, Public: endpoint.Front.Public, Reserved: !serving,
	})
}

func removeEndpoint(tx *directory.Tx, endpoint *Endpoint) {
	releaseFront(tx, endpoint)
	endpointTable.Delete(tx, endpoint.key())
	registry.Remove(tx, endpoint.Namespace, endpoint.Path)
}

// Erase removes a deleted namespace's endpoints, as part of a larger update.
func Erase(tx *directory.Tx, namespace string) {
	var endpoints []*Endpoint
	for _, endpoint := range endpointTable.All(&tx.State, namespace+"/") {
		endpoints = append(endpoints, endpoint)
	}
	for _, endpoint := range endpoints {
		removeEndpoint(tx, endpoint)
	}
	listenerTable.DeleteAll(tx, namespace+"/")
	departureTable.DeleteAll(tx, namespace+"/")
}

// Endpoint returns the endpoint at a name, or nil.
func (s *Service) Endpoint(namespace string, path names.Path) *Endpoint {
	return endpointTable.Get(s.Directory.State(), registry.Key(namespace, path))
}

// Endpoints yields a namespace's, in order.
func (s *Service) Endpoints(namespace string) iter.Seq2[string, *Endpoint] {
	return endpointTable.All(s.Directory.State(), namespace+"/")
}

// Listeners returns those of the endpoint at a name, on any node.
func (s *Service) Listeners(namespace string, path names.Path) []*Listener {
	return listenersOf(s.Directory.State(), registry.Key(namespace, path))
}

// Departures yields the endpoints of a namespace that had a listener lately.
func (s *Service) Departures(namespace string) iter.Seq2[string, *Departure] {
	return departureTable.All(s.Directory.State(), namespace+"/")
}
