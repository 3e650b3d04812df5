package pebblestore

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"example.com/halfway/internal/store"
)

const (
	reclaimInterval = 2 * time.Second
	// quietCommits in one interval are few enough for the store to count as idle.
	quietCommits = 20
	// busyPatience is how long deleted data may stay in a store that is not idle.
	busyPatience = time.Minute
	// worthBytes is the least that a store must hold for reclaiming to pay.
	worthBytes = 8 << 20
	// restFactor keeps reclaiming to a twentieth of the time, or half on a full disk.
	restFactor = 20
)

// reclaimer gives back the disk space of what was deleted. Pebble does that only
// as a side effect of further writes, which a drained or full store lacks.
type reclaimer struct {
	db     *pebble.DB
	disk   *diskWatch
	logs   *logFiles
	log    *slog.Logger
	cancel context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex // guards deleted, commits and written
	deleted span
	commits int // in this interval
	written int // bytes since the logs were last shed
}

// span covers keys from first to last, inclusive. It is empty if last is nil.
type span struct {
	first, last []byte
	since       time.Time
}

func (s *span) cover(first, last []byte) {
	if s.last == nil {
		*s = span{bytes.Clone(first), bytes.Clone(last), time.Now()}
	}
	if bytes.Compare(first, s.first) < 0 {
		s.first = append(s.first[:0], first...)
	}
	if bytes.Compare(last, s.last) > 0 {
		s.last = append(s.last[:0], last...)
	}
}

func startReclaimer(db *pebble.DB, disk *diskWatch, logs *logFiles, log *slog.Logger) *reclaimer {
	ctx, cancel := context.WithCancel(context.Background())
	r := &reclaimer{db: db, disk: disk, logs: logs, log: log, cancel: cancel, done: make(chan struct{})}
	r.deleted.cover(nil, store.Bound(nil)) // whatever the last run left
	go r.run(ctx)
	return r
}

func (r *reclaimer) stop() {
	r.cancel()
	<-r.done
}

// note records a commit of size bytes.
func (r *reclaimer) note(batch *store.Batch, size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commits++
	r.written += size
	for _, op := range batch.Ops {
		switch op.Kind {
		case store.OpDelete:
			r.deleted.cover(op.Key, op.Key)
		case store.OpDeleteRange:
			r.deleted.cover(op.Key, store.Bound(op.Value))
		case store.OpPut:
		}
	}
}

func (r *reclaimer) run(ctx context.Context) {
	defer close(r.done)
	ticker := time.NewTicker(reclaimInterval)
	defer ticker.Stop()
	var (
		ended time.Time
		took  time.Duration
	)
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		full, rest := r.disk.full.Load(), restFactor*took
		if full {
			rest = took
		}
		keys, shed := r.choose(full, time.Since(ended) >= rest)
		if keys.last == nil {
			continue
		}
		start := time.Now()
		if err := r.reclaim(ctx, keys, shed); err != nil && ctx.Err() == nil {
			r.log.Warn("cannot give back the disk space of deleted data", "error", err)
		}
		ended, took = time.Now(), time.Since(start)
	}
}

// choose ends an interval. It returns the keys to compact now, if any, and
// whether to shed the logs too.
func (r *reclaimer) choose(full, rested bool) (keys span, shed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	quiet := r.commits <= quietCommits
	r.commits = 0
	if !rested || r.deleted.last == nil || !full && !quiet && time.Since(r.deleted.since) < busyPatience {
		return span{}, false
	}
	shed = (full || quiet) && r.written >= worthBytes
	if shed {
		r.written = 0
	}
	keys, r.deleted = r.deleted, span{}
	return keys, shed
}

func (r *reclaimer) reclaim(ctx context.Context, keys span, shed bool) error {
	if m := r.db.Metrics(); !shed && uint64(m.Total().TablesSize)+m.BlobFiles.LiveSize < worthBytes {
		return nil
	}
	// A flush starts a new log. Shedding needs one for each log kept for reuse.
	flushes := 1
	if shed {
		flushes += keptLogs
	}
	r.logs.shedding.Store(true) // or these flushes would themselves add to the logs
	defer r.logs.shedding.Store(false)
	for range flushes {
		flushed, err := r.db.AsyncFlush()
		if err != nil {
			return err
		}
		select {
		case <-flushed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := r.db.Compact(ctx, keys.first, append(keys.last, 0), false); err != nil {
		return err
	}
	// Pebble rewrites a file of values that is partly dead once that is old
	// enough, but looks only after a flush, so another round is due.
	blobs := r.db.Metrics().BlobFiles
	if dead := blobs.ValueSize - blobs.ReferencedValueSize; dead > worthBytes && float64(dead) > garbageRatio*float64(blobs.ValueSize) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.deleted.cover(keys.last, keys.last)
	}
	return nil
}
