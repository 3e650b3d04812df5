package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"example.com/halfway/internal/fault"
)

// FormatVersion numbers the layout of everything in a store. Raise it with any
// change that an earlier release would misread.
const FormatVersion = 1

// FormatKey holds the format version, in decimal.
const FormatKey = "!format"

// RestoringKey is present from the start of a restore until its end.
const RestoringKey = "!restoring"

// CheckFormat marks a new store with FormatVersion, and refuses one that this
// release cannot read. Every engine calls it when it opens.
func CheckFormat(ctx context.Context, s Store) error {
	text, err := s.Get(ctx, []byte(FormatKey))
	if errors.Is(err, ErrNotFound) {
		var mark Batch
		mark.Expect([]byte(FormatKey), nil)
		mark.Put([]byte(FormatKey), []byte(strconv.Itoa(FormatVersion)))
		if err = s.Commit(ctx, &mark); !errors.Is(err, ErrConflict) {
			return err
		}
		text, err = s.Get(ctx, []byte(FormatKey)) // another node marked it first
	}
	if err != nil {
		return fmt.Errorf("read the store's format version: %w", err)
	}
	version, err := strconv.Atoi(string(text))
	if err != nil || version < 1 {
		return fault.New(fault.Invalid, "the store is damaged: its format version reads %.40q; restore a backup into an empty store", text)
	}
	if version > FormatVersion {
		return fault.New(fault.Invalid, "the store was written by a newer Halfway (format %d; this release reads up to %d); upgrade Halfway", version, FormatVersion)
	}
	return nil
}
