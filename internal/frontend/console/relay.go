package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/rendezvous"
)

const maxListenerRows = 500

// Relay serves what the relay knows of a namespace.
type Relay struct {
	Service *rendezvous.Service
	// PublicBytes is what this node has carried for a namespace's callers without an agent.
	PublicBytes func(namespace string) int64
	Nodes       func() []string // the ids of the cluster's nodes
	PassTo      func(node string, w http.ResponseWriter, r *http.Request)
}

// Listeners counts those that a key covers, and lists the first that match a search.
type Listeners struct {
	Online  int        `json:"online"`
	Offline int        `json:"offline"`
	Matches int        `json:"matches"`
	Rows    []Listener `json:"rows"` // those gone first, the latest to go at the top
}

// Listener is one that is online, draining or offline.
type Listener struct {
	Path     names.Path `json:"path"`
	Kind     wire.Kind  `json:"kind"`
	State    string     `json:"state"`
	Key      string     `json:"key"`
	Address  string     `json:"address"`
	Since    time.Time  `json:"since,omitzero"`
	LastSeen time.Time  `json:"lastSeen,omitzero"` // if it is offline
}

// Traffic is what one node has relayed for a namespace since it started.
type Traffic struct {
	Node        string   `json:"node"`
	Bytes       int64    `json:"bytes"`       // between agents
	PublicBytes int64    `json:"publicBytes"` // of callers without an agent
	Nodes       []string `json:"nodes"`       // all that can be asked, with ?node=
}

// Register adds the API's routes.
func (a *Relay) Register(mux *http.ServeMux) {
	mux.Handle("GET "+wire.APIPrefix+"listeners", gate.Handler(a.listeners))
	mux.Handle("GET "+wire.APIPrefix+"traffic", gate.Handler(a.traffic))
}

func (a *Relay) listeners(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if err := call.Allow(keys.Manage, call.Grant.Path); err != nil {
		return err
	}
	a.Service.Directory.Refresh(r.Context(), nil)
	list, search := Listeners{Rows: []Listener{}}, names.Fold(strings.TrimSpace(r.URL.Query().Get("search")))
	for _, row := range a.all(call.Namespace) {
		if !call.Grant.Covers(row.Path) {
			continue
		}
		if row.LastSeen.IsZero() {
			list.Online++
		} else {
			list.Offline++
		}
		if strings.Contains(names.Fold(row.Path.String()+" "+row.Key+" "+row.Address), search) {
			list.Rows = append(list.Rows, row)
		}
	}
	slices.SortStableFunc(list.Rows, func(a, b Listener) int {
		return cmp.Or(b.LastSeen.Compare(a.LastSeen), cmp.Compare(a.Path.Key(), b.Path.Key()))
	})
	list.Matches, list.Rows = len(list.Rows), list.Rows[:min(len(list.Rows), maxListenerRows)]
	return gate.WriteJSON(w, http.StatusOK, list)
}

func (a *Relay) all(namespace string) (rows []Listener) {
	present := map[string]bool{}
	for _, endpoint := range a.Service.Endpoints(namespace) {
		for _, l := range a.Service.Listeners(namespace, endpoint.Path) {
			row := Listener{endpoint.Path, endpoint.Kind, "online", l.Key, l.Address, l.Since, l.Lost}
			if !l.Lost.IsZero() {
				row.State = "offline"
			} else if l.Draining {
				row.State = "draining"
			}
			rows, present[endpoint.Path.Key()] = append(rows, row), true
		}
	}
	for _, gone := range a.Service.Departures(namespace) {
		if !present[gone.Path.Key()] {
			rows = append(rows, Listener{Path: gone.Path, Kind: gone.Kind, State: "offline", Key: gone.Key, Address: gone.Address, LastSeen: gone.LastSeen})
		}
	}
	return rows
}

// traffic is counted by namespace, so a key for part of one may not see it.
func (a *Relay) traffic(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if err := call.Allow(keys.Manage, names.Path{}); err != nil {
		return err
	}
	if node := r.URL.Query().Get("node"); node != "" && node != a.Service.Node {
		a.PassTo(node, w, r)
		return nil
	}
	return gate.WriteJSON(w, http.StatusOK, Traffic{a.Service.Node, a.Service.RelayedBytesOf(call.Namespace), a.PublicBytes(call.Namespace), a.Nodes()})
}
