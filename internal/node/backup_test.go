package node

import (
	"bytes"
	"log/slog"
	"maps"
	"testing"

	"example.com/halfway/internal/backup"
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/engine"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/store/storetest"
)

func TestAPlacedNamespaceIsBackedUpAndRestoredIntoTheOneStore(t *testing.T) {
	ctx, log := t.Context(), slog.New(slog.DiscardHandler)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func(config engine.Config) *Node {
		s, err := engine.Open(ctx, config)
		must(err)
		t.Cleanup(func() { s.Close() })
		d, err := directory.Open(ctx, s, false, log)
		must(err)
		t.Cleanup(d.Close)
		stores := &furtherStores{main: s, log: log}
		t.Cleanup(stores.close)
		return &Node{log: log, store: s, directory: d, keys: keys.New(d), cluster: clusterPart{stores: stores}}
	}

	further := pgtest.Start(t).NewDatabase()
	var messages store.Batch
	mine := append(store.MessagePrefix("acme"), 'x')
	messages.Put(mine, []byte("acme's"))
	messages.Put(append(store.MessagePrefix("acme2"), 'x'), []byte("another cluster's"))
	must(open(engine.Config{URL: further}).store.Commit(ctx, &messages))
	n := open(engine.Config{DataDir: t.TempDir()})
	_, _, err := n.keys.CreateNamespace(ctx, keys.Grant{Credential: "test", Operator: true}, keys.Namespace{Name: "acme", Store: further})
	must(err)

	sources, err := n.backupSources(ctx)
	must(err)
	var file bytes.Buffer
	must(backup.Write(ctx, &file, sources...))
	target := engine.Config{DataDir: t.TempDir(), Logger: log}
	_, err = Restore(ctx, target, &file)
	must(err)

	restored := open(target)
	if got := storetest.Dump(t, restored.store, "m", "n"); !maps.Equal(got, map[string]string{string(mine): "acme's"}) {
		t.Errorf("restored %q", got)
	}
	if restored.keys.Namespace("acme").Store != "" {
		t.Error("the restored namespace still names the original's database")
	}
}
