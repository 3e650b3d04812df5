package access_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
)

const (
	// home is the branch beneath which everything lives. In an operation, @ stands for it.
	home = "a/bc"
	// classified is in every message and answer that a stranger must not get.
	classified = "classified"
)

// world is a node with one name of every kind.
type world struct {
	*testing.T
	node    *testbed.Node
	web     *http.Client
	reached *atomic.Int64 // requests that got to a relayed target
}

func newWorld(t *testing.T) world {
	t.Parallel()
	node := testbed.StartNode(t)
	return world{t, node, node.HTTP(), new(atomic.Int64)}
}

func (w world) populate() {
	operator := w.node.Operator
	operator.WithInput(strings.ReplaceAll(`{"entities": [
		{"kind": "queue", "path": "@/queue"}, {"kind": "queue", "path": "@/sessions", "sessions": true},
		{"kind": "topic", "path": "@/topic"}, {"kind": "subscription", "path": "@/topic/subscriptions/s"},
		{"kind": "buffer", "path": "@/buffer"}, {"kind": "hub", "path": "@/hub", "partitions": 1}]}`, "@", home)).Run("apply", "-")
	for _, leaf := range []string{"queue", "topic", "buffer", "hub"} {
		operator.Run("send", home+"/"+leaf, classified)
	}
	operator.Key("spare", "send", home)
	target := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, _ *http.Request) {
		w.reached.Add(1)
		_, _ = io.WriteString(answer, classified)
	}))
	w.Cleanup(target.Close)
	operator.Serve("expose", home+"/tcp", target.Listener.Addr().String(), "--no-direct")
	operator.Serve("expose", home+"/web", target.URL, "--no-direct")
	operator.Serve("expose", home+"/site", target.URL, "--no-direct", "--domain", "site.example")
	operator.Serve("listen", home+"/oneway", "--no-direct")
	w.listenAsAzure(home + "/hybrid")
}

// state is all that a refused request must leave alone.
func (w world) state() string {
	operator := w.node.Operator
	var state strings.Builder
	for _, command := range []string{"export", "ls --json", "namespace list --json", "peek @/queue --json", "peek @/topic/subscriptions/s --json", "key show spare"} {
		state.WriteString(operator.Run(strings.Fields(strings.ReplaceAll(command, "@", home))...))
	}
	for _, key := range testbed.JSON[[]keys.Status](operator, "key", "list") {
		state.WriteString(key.Name + "\n")
	}
	return state.String()
}

// caller is a credential, and how its holder writes the name of home.
type caller struct {
	key       sas.Connection // zero for none
	audience  string
	life      time.Duration
	namespace string // the one that it asks for, if any
	home      string
}

func (w world) holderOf(client testbed.Client) caller {
	key, err := sas.ParseConnection(client.ConnectionString())
	if err != nil {
		w.Fatal(err)
	}
	return caller{key: key, audience: sas.HolderAudience, life: time.Hour, home: home}
}

func (w world) key(name string, rights keys.Rights, path string, flags ...string) caller {
	return w.holderOf(w.node.Operator.Key(name, rights.String(), path, flags...))
}

func (c caller) token() string {
	if c.key.Secret == "" {
		return ""
	}
	return sas.Sign("sb://localhost/"+c.audience, c.key.KeyName, c.key.Secret, time.Now().Add(c.life))
}

func (c caller) header() []string {
	return []string{"ServiceBusAuthorization", c.token(), "Halfway-Namespace", c.namespace}
}

func (c caller) fill(text string) string { return strings.ReplaceAll(text, "@", c.home) }

func (c caller) at(home string) caller {
	c.home = home
	return c
}

func (c caller) withToken(audience string, life time.Duration) caller {
	c.audience, c.life = audience, life
	return c
}
