package pebblestore

import (
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

const (
	diskCheckInterval = 250 * time.Millisecond
	ballastName       = "BALLAST"
	ballastBytes      = 64 << 20
	// checkAfterBytes makes fast writers check sooner than the clock would.
	checkAfterBytes = 16 << 20
	// A commit that is not small leaves lastBytes. Room asks for twice that, so
	// that what it has admitted is not refused later.
	lastBytes = 32 << 20
)

// diskWatch keeps Pebble from meeting a full disk, on which no commit ends.
// Below a watermark it refuses new messages. If the disk fills all the same, it
// gives up a ballast file, so that messages can still be received and deleted.
type diskWatch struct {
	files        vfs.FS
	dir          string
	minFreeBytes uint64 // 0: by the disk's size
	log          *slog.Logger

	mu         sync.Mutex // guards hasBallast, and orders checks
	hasBallast bool
	full       atomic.Bool
	roomy      atomic.Bool // there is space to reserve ahead of need
	// free is the space at the last check, and spent is the estimate of how much
	// of it commits have used since.
	free, spent atomic.Int64
	quit, done  chan struct{}
}

func watchDisk(files vfs.FS, dir string, minFreeBytes uint64, log *slog.Logger) *diskWatch {
	w := &diskWatch{
		files: files, dir: dir, minFreeBytes: minFreeBytes, log: log,
		quit: make(chan struct{}), done: make(chan struct{}),
	}
	_, err := files.Stat(w.ballastPath())
	w.hasBallast = err == nil
	w.check()
	go w.run()
	return w
}

func (w *diskWatch) run() {
	defer close(w.done)
	ticker := time.NewTicker(diskCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.check()
		case <-w.quit:
			return
		}
	}
}

func (w *diskWatch) stop() {
	close(w.quit)
	<-w.done
}

func (w *diskWatch) room(bytes int64) error {
	if w.full.Load() {
		return fault.New(fault.Quota, "the node's disk is nearly full, so it takes no new messages; receive or purge some, or free space on that disk")
	}
	return w.fit(bytes, 2*lastBytes+w.spent.Load())
}

// fit says whether values, which go to the log and then to a file, leave enough.
func (w *diskWatch) fit(bytes, enough int64) error {
	if free := w.free.Load(); bytes > store.SmallBatchSize && 2*bytes+enough > free {
		return fault.New(fault.Quota, "the node's disk has %d bytes free, too few to write %d; send less, or free space on that disk", free, bytes)
	}
	return nil
}

// spend accounts for a commit's values. It refuses a batch so large that it
// would fill the disk from above the watermark.
func (w *diskWatch) spend(bytes int64) error {
	if w.spent.Load()+2*bytes > checkAfterBytes {
		w.check()
	}
	err := w.fit(bytes, lastBytes)
	if err == nil {
		w.spent.Add(2 * bytes)
	}
	return err
}

func (w *diskWatch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spent.Store(0)
	usage, err := w.files.GetDiskUsage(w.dir)
	if err != nil {
		w.free.Store(math.MaxInt64) // a file system that cannot tell is taken to have room
		w.roomy.Store(true)
		return
	}
	free, watermark := usage.AvailBytes, w.minFreeBytes
	w.free.Store(int64(min(free, math.MaxInt64)))
	if watermark == 0 {
		watermark = min(max(usage.TotalBytes/20, 128<<20), 512<<20)
	}

	// The gap between stopping and resuming keeps the state from flapping.
	switch full := w.full.Load(); {
	case !full && free < watermark:
		w.full.Store(true)
		w.log.Warn("the disk is nearly full; new messages are refused", "folder", w.dir, "free", free, "needed", watermark)
	case full && free >= watermark+watermark/8:
		w.full.Store(false)
		w.log.Info("the disk has room for messages again", "folder", w.dir, "free", free)
	}

	w.roomy.Store(free > 2*watermark+ballastBytes)
	switch {
	case w.hasBallast && free < watermark/2:
		w.hasBallast, err = false, w.files.Remove(w.ballastPath())
	case !w.hasBallast && w.roomy.Load():
		w.hasBallast, err = true, w.layBallast()
	}
	if err != nil {
		w.log.Warn("cannot manage the disk space kept in reserve", "error", err)
	}
}

func (w *diskWatch) ballastPath() string { return w.files.PathJoin(w.dir, ballastName) }

func (w *diskWatch) layBallast() error {
	file, err := w.files.Create(w.ballastPath(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Preallocate(0, ballastBytes), file.Close())
}
