package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// Options tunes a Store. The zero value suits production.
type Options struct {
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// MinFreeBytes is the free disk space below which Room fails. The default is
	// a twentieth of the disk, between 128 and 512 MiB.
	MinFreeBytes uint64
	// MemTableBytes is how much is written before it is sorted into a file.
	MemTableBytes uint64
	// Memory, if set, is used in place of the disk.
	Memory *Memory
}

const (
	defaultMemTableBytes = 16 << 20
	memTables            = 4 // the most that wait to be flushed before writes stall
	// garbageRatio is the share of dead values above which their files are rewritten.
	garbageRatio = 0.3
	// Pebble charges its memtables to the cache. Both fill only under load.
	cacheBytes = 56 << 20
)

// Open opens the store in the folder dir, and creates it if need be. On a full disk
// it can be read at once, and written when there is space.
func Open(ctx context.Context, dir string, options Options) (*Store, error) {
	log := cmp.Or(options.Logger, slog.Default())
	files := vfs.Default
	if options.Memory != nil {
		files = options.Memory.files
	}
	if err := makeDir(files, dir); err != nil {
		return nil, fmt.Errorf("create the store's folder: %w", err)
	}
	lock, err := pebble.LockDirectory(dir, files)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("open the store: %w; run as the user who owns the folder", err)
	}
	if err != nil {
		return nil, fault.New(fault.Conflict, "cannot lock %s (%w); stop the node that uses it, or choose another --data", dir, err)
	}
	// Before Pebble opens: on a full disk, recovery needs the ballast's space.
	disk := watchDisk(files, dir, options.MinFreeBytes, log)

	s := &Store{options: tune(cmp.Or(options.MemTableBytes, defaultMemTableBytes)), log: logger{log}, lock: lock, disk: disk}
	s.blocks = &badBlocks{FS: files, log: log}
	s.files = &patientFiles{FS: s.blocks, disk: disk, log: log}
	s.logs = &logFiles{FS: s.files, disk: disk, usualBytes: int64(s.options.MemTableSize)}
	s.options.FS, s.options.Lock, s.options.Logger = s.logs, lock, s.log
	s.options.EventListener = &pebble.EventListener{
		// By default Pebble ends the process, which would stop all for one bad block.
		DataCorruption: func(info pebble.DataCorruptionInfo) { _ = s.blocks.note(info.Details) },
		BackgroundError: func(err error) {
			if !noSpace(err) && !errors.Is(s.blocks.note(err), store.ErrDamaged) { // which are logged once
				s.log.Errorf("%v", err)
			}
		},
	}
	// What little is free may be taken while Pebble opens for writing, which would then wait.
	if disk.full.Load() || !s.canRecover() {
		err = s.openForReading()
	} else {
		err = s.openForWriting()
	}
	if err != nil {
		disk.stop()
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), lock.Close())
	}
	if err := store.CheckFormat(ctx, s); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) openForWriting() (err error) {
	if s.db, err = pebble.Open(s.disk.dir, s.options); err == nil {
		s.reclaimer = startReclaimer(s.db, s.disk, s.logs, s.log.log)
		s.writable.Store(true)
	}
	return err
}

func (s *Store) openForReading() (err error) {
	options := s.options.Clone()
	options.ReadOnly = true
	switch s.db, err = pebble.Open(s.disk.dir, options); {
	case !errors.Is(err, pebble.ErrDBDoesNotExist):
		return err
	case s.canRecover():
		return s.openForWriting()
	default:
		return errFull()
	}
}

// makeDir creates dir and its parents for their owner alone, so that they
// survive a power cut.
func makeDir(files vfs.FS, dir string) error {
	parent := files.PathDir(dir)
	if _, err := files.Stat(dir); err == nil || parent == dir {
		return nil
	}
	if err := makeDir(files, parent); err != nil {
		return err
	}
	if err := files.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	folder, err := files.OpenDir(parent)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func tune(memTableBytes uint64) *pebble.Options {
	options := &pebble.Options{
		FormatMajorVersion:          pebble.FormatValueSeparation,
		CacheSize:                   cacheBytes,
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: memTables,
		// Each new range deletion in a memtable makes the next read sort all of them.
		FlushDelayDeleteRange: 2 * time.Second,
		L0StopWritesThreshold: 24,
	}
	options.TargetFileSizes[0] = 16 << 20
	options.Levels[0].BlockSize = 32 << 10
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // a queue's head and tail make every new file span its keys
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.Experimental.EnableColumnarBlocks = func() bool { return true }
	// Bodies kept apart from the keys are not rewritten by each compaction. The
	// depth is out of reach, because reaching it has them rewritten after all,
	// for the sake of scans, and bodies are read by key.
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           512,
			MaxBlobReferenceDepth: 1000,
			RewriteMinimumAge:     10 * time.Second,
			TargetGarbageRatio:    garbageRatio,
		}
	}
	return options
}

// logger passes Pebble's messages to slog.
type logger struct{ log *slog.Logger }

func (l logger) Infof(format string, args ...any) {
	l.log.Debug("store event", "detail", fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.log.Error("store error", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when what is on disk is unknown.
func (l logger) Fatalf(format string, args ...any) {
	l.log.Error("the store cannot be written; check the disk, then start the node again", "detail", fmt.Sprintf(format, args...))
	os.Exit(1)
}
