package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strconv"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

const (
	batchBytes   = 4 << 20
	batchRecords = 10_000
	undoTimeout  = time.Minute
)

// Restore fills an empty store from a backup, then calls adapt, which may change
// what was restored. Until both are done the store bears store.RestoringKey, so no
// node starts on it. After a failure it is empty again or, if even that failed,
// still marked and fit for another Restore.
func Restore(ctx context.Context, into store.Store, r io.Reader, adapt func(context.Context) error) (Summary, error) {
	target := restoration{store: into, mark: []byte(rand.Text())}
	if err := target.begin(ctx); err != nil {
		return Summary{}, err
	}
	summary, err := read(r, func(key, value []byte) error { return target.put(ctx, key, value) })
	if err == nil {
		err = target.flush(ctx)
	}
	if err == nil {
		err = adapt(ctx)
	}
	if err == nil {
		target.batch.Put([]byte(store.FormatKey), []byte(strconv.Itoa(summary.Format)))
		err = target.finish(ctx)
	}
	if err != nil {
		target.undo(ctx)
	}
	return summary, err
}

type restoration struct {
	store store.Store
	mark  []byte // fences this restoration against a later one
	batch store.Batch
	size  int
}

func (r *restoration) begin(ctx context.Context) error {
	earlier, err := r.store.Get(ctx, []byte(store.RestoringKey))
	if errors.Is(err, store.ErrNotFound) {
		err = r.requireEmpty(ctx)
	}
	if err != nil {
		return err
	}
	r.batch.Expect([]byte(store.RestoringKey), earlier)
	r.batch.Put([]byte(store.RestoringKey), r.mark)
	if earlier != nil {
		r.erase()
	}
	return r.commit(ctx)
}

func (r *restoration) requireEmpty(ctx context.Context) error {
	used := false
	err := r.store.Scan(ctx, nil, nil, func(key, _ []byte) bool {
		used = key[0] != ownKeys
		return !used
	})
	if used {
		return fault.New(fault.Conflict, "the store is not empty, and a restore never overwrites; name a new --data folder or an empty --store database, and start no node on it first")
	}
	return err
}

func (r *restoration) put(ctx context.Context, key, value []byte) error {
	r.batch.Put(bytes.Clone(key), bytes.Clone(value))
	if r.size += len(key) + len(value); r.size < batchBytes && len(r.batch.Ops) < batchRecords {
		return nil
	}
	if err := r.store.Room(int64(r.size)); err != nil {
		return fault.New(fault.Quota, "the disk is too full for this backup; free space, or restore elsewhere")
	}
	return r.flush(ctx)
}

func (r *restoration) flush(ctx context.Context) error {
	r.batch.Fence([]byte(store.RestoringKey), r.mark)
	return r.commit(ctx)
}

func (r *restoration) finish(ctx context.Context) error {
	r.batch.Expect([]byte(store.RestoringKey), r.mark)
	r.batch.Delete([]byte(store.RestoringKey))
	return r.commit(ctx)
}

func (r *restoration) undo(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	r.batch.Reset()
	r.erase()
	_ = r.finish(ctx) // if it fails the mark stays, and says what to do
}

func (r *restoration) erase() {
	r.batch.DeleteRange([]byte{0}, []byte{ownKeys})
	r.batch.DeleteRange([]byte{ownKeys + 1}, nil)
}

func (r *restoration) commit(ctx context.Context) error {
	err := r.store.Commit(ctx, &r.batch)
	r.batch.Reset()
	r.size = 0
	if errors.Is(err, store.ErrConflict) {
		return fault.New(fault.Conflict, "another restore into this store has begun; let that one finish")
	}
	return err
}
