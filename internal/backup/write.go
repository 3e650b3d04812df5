package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// Source is the keys of a store that start with Prefix.
type Source struct {
	Store  store.Store
	Prefix []byte
	// Skipped, if set, has damaged messages left out, and hears of their keys.
	Skipped func(store.Span)
}

func (s Source) skip(keys store.Span) error {
	switch {
	case !store.IsMessageKey(keys.Start):
		return fault.New(fault.Internal, "%w, among them keys or names; restore an earlier backup", store.ErrDamaged)
	case s.Skipped == nil:
		return fault.New(fault.Internal, "%w; to save the rest, pass --skip-damaged", store.ErrDamaged)
	}
	s.Skipped(keys)
	return nil
}

// Write streams a backup to w. Each source is read in one consistent state, which
// has every commit that returned before the call. Where two hold a key, a restore
// keeps the later one's value. After an error, what was written is not a backup.
func Write(ctx context.Context, w io.Writer, sources ...Source) error {
	sum := sha256.New()
	// A bufio.Writer keeps its first error, so only the last write of a run is checked.
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), bufferSize)
	number := func(n int64) { _, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(n))) }
	field := func(b []byte) error {
		number(int64(len(b)))
		_, err := out.Write(b)
		return err
	}

	_, _ = out.WriteString(Magic)
	number(layoutVersion)
	number(store.FormatVersion)
	number(time.Now().Unix())
	for _, source := range sources {
		var writeErr error
		keys := store.Span{Start: source.Prefix, End: store.PrefixEnd(source.Prefix)}
		err := store.ScanAround(ctx, source.Store, keys, func(key, value []byte) bool {
			if key[0] != ownKeys {
				_ = field(key)
				writeErr = field(value)
			}
			return writeErr == nil
		}, source.skip)
		if err = errors.Join(err, writeErr); err != nil {
			return err
		}
	}
	number(0)
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}
