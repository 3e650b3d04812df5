package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"example.com/halfway/internal/backup"
	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/engine"
	"example.com/halfway/internal/wire"
)

// BackupPath answers the operator's GET with a backup.
const BackupPath = wire.APIPrefix + "backup"

// BackupSkipDamaged in its query has messages that cannot be read left out.
const BackupSkipDamaged = "skip-damaged"

// backupStall is how long a backup's reader may pause. While it runs, the store
// cannot free the space of deleted messages.
const backupStall = time.Minute

func (n *Node) wireBackup(context.Context) error {
	n.routes.api.Handle("GET "+BackupPath, gate.Handler(n.serveBackup))
	return nil
}

func (n *Node) serveBackup(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if call.Refusal != nil {
		return call.Refusal
	}
	if err := call.Grant.AllowOperator(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	// A backup may outlast its token, but not its key.
	lasting := call.Grant
	lasting.Expires = time.Time{}
	defer n.keys.Watch(lasting, cancel)()

	sources, err := n.backupSources(ctx)
	if err != nil {
		return err
	}
	audit := n.audit.With("key", call.Grant.KeyName, "from", call.Caller.Addr())
	audit.Info("backup started")
	if r.URL.Query().Has(BackupSkipDamaged) {
		for i := range sources {
			sources[i].Skipped = func(keys store.Span) { audit.Warn("backup skipped damaged records", "keys", keys) }
		}
	}
	body := &backupBody{w: w}
	if err = backup.Write(ctx, body, sources...); err == nil {
		audit.Info("backup finished")
		return nil
	}
	audit.Warn("backup failed", "error", errors.Join(err, context.Cause(ctx)))
	if body.begun {
		panic(http.ErrAbortHandler) // so that the answer does not look whole
	}
	return err
}

// backupSources lists the node's store, then each namespace placed in a further one.
func (n *Node) backupSources(ctx context.Context) ([]backup.Source, error) {
	sources := []backup.Source{{Store: n.store}}
	n.directory.Refresh(ctx, nil)
	for _, namespace := range n.keys.Namespaces() {
		if namespace.Store == "" {
			continue
		}
		further, err := n.cluster.stores.get(ctx, namespace.Store)
		if err != nil {
			return nil, fmt.Errorf("the database of namespace %s: %w", namespace.Name, err)
		}
		sources = append(sources, backup.Source{Store: further, Prefix: store.MessagePrefix(namespace.Name)})
	}
	return sources, nil
}

// backupBody holds back the response's headers until there is something to send.
type backupBody struct {
	w     http.ResponseWriter
	begun bool
}

func (b *backupBody) Write(p []byte) (written int, err error) {
	if !b.begun {
		b.begun = true
		b.w.Header().Set("Content-Type", "application/octet-stream")
		b.w.Header().Set("Cache-Control", "no-store")
		b.w.Header().Set("X-Accel-Buffering", "no") // or nginx spools the secrets to its disk
	}
	control := http.NewResponseController(b.w)
	defer control.SetWriteDeadline(time.Time{})
	for part := range slices.Chunk(p, 256<<10) {
		control.SetWriteDeadline(time.Now().Add(backupStall))
		n, err := b.w.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// Restore fills the empty store at target from a backup. Namespaces that were placed
// in further databases come to live in it too, so that a restored copy never writes
// to the databases of the cluster that it was taken from.
func Restore(ctx context.Context, target engine.Config, r io.Reader) (summary backup.Summary, err error) {
	if target.URL == "" && target.DataDir == "" {
		return summary, fault.New(fault.Invalid, "this user has no data folder; pass --data DIR")
	}
	s, err := engine.OpenToRestore(ctx, target)
	if err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	return backup.Restore(ctx, s, r, func(ctx context.Context) error {
		d, err := directory.Open(ctx, s, false, target.Logger)
		if err != nil {
			return err
		}
		defer d.Close()
		return errors.Join(keys.New(d).ClearPlacements(ctx), d.Update(ctx, func(tx *directory.Tx) error {
			cluster.Forget(tx)
			forgetPlacements(tx)
			return nil
		}))
	})
}
