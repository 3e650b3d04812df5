package pebblestore

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"example.com/halfway/internal/store"
)

// badFor is how long a block is taken to stay damaged.
const badFor = time.Minute

// badBlocks is a file system that fails at once on a block that has just failed
// its checksum. Each time, Pebble would search it for a flipped bit for seconds.
type badBlocks struct {
	vfs.FS
	log   *slog.Logger
	known sync.Map // block -> verdict
}

type block struct{ file, offset int64 }

type verdict struct {
	err error
	at  time.Time
}

// note hears of any error. It returns it, marked if it says that stored bytes are wrong or gone.
func (b *badBlocks) note(err error) error {
	if !pebble.IsCorruptionError(err) {
		return err
	}
	// Only the text tells where. Other damage is quick to find again.
	bad := block{-1, -1}
	_, where, _ := strings.Cut(err.Error(), "pebble: file ")
	_, _ = fmt.Sscanf(where, "%d: block %d/", &bad.file, &bad.offset)
	if b.check(bad) == nil {
		b.known.Store(bad, verdict{err, time.Now()})
		b.log.Error("a file of the store is damaged; check the disk", "detail", err.Error())
	}
	return fmt.Errorf("%w: %w", store.ErrDamaged, err)
}

func (b *badBlocks) check(wanted block) error {
	found, _ := b.known.Load(wanted)
	if v, ok := found.(verdict); ok && time.Since(v.at) < badFor {
		return v.err
	}
	return nil
}

func (b *badBlocks) Unwrap() vfs.FS { return b.FS }

func (b *badBlocks) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := b.FS.Open(name, options...)
	digits, _, _ := strings.Cut(b.PathBase(name), ".")
	number, unnumbered := strconv.ParseInt(digits, 10, 64)
	if err != nil || unnumbered != nil {
		return file, err
	}
	return checkedFile{file, number, b}, nil
}

type checkedFile struct {
	vfs.File
	number int64
	blocks *badBlocks
}

func (f checkedFile) ReadAt(buffer []byte, offset int64) (int, error) {
	if err := f.blocks.check(block{f.number, offset}); err != nil {
		return 0, err
	}
	return f.File.ReadAt(buffer, offset)
}
