package pgstore

import (
	"context"
	"errors"
	"slices"

	"example.com/halfway/internal/store"
)

// spareDamage returns w without the deletions of damaged rows. PostgreSQL cannot
// delete what it cannot read, so those stay, and the rest goes on.
func (s *Store) spareDamage(ctx context.Context, w writeColumns) (_ writeColumns, err error) {
	var starts, ends [][]byte
	for i, start := range w.rangeStarts {
		starts = append(starts, start)
		err := store.ScanAround(ctx, s, store.Span{Start: start, End: w.rangeEnds[i]}, func(_, _ []byte) bool { return true }, func(lost store.Span) error {
			ends, starts = append(ends, notNull(lost.Start)), append(starts, lost.End)
			return nil
		})
		if err != nil {
			return w, err
		}
		ends = append(ends, w.rangeEnds[i])
	}
	w.rangeStarts, w.rangeEnds = starts, ends
	w.deletedKeys, err = s.readable(ctx, w.deletedKeys)
	return w, err
}

// readable returns the keys that are not damaged, in their order.
func (s *Store) readable(ctx context.Context, keys [][]byte) ([][]byte, error) {
	const most = 64 // values in memory at once
	if len(keys) <= most {
		if _, err := s.GetMany(ctx, keys); !errors.Is(err, store.ErrDamaged) {
			return keys, err
		} else if len(keys) == 1 {
			return nil, nil
		}
	}
	first, err := s.readable(ctx, keys[:len(keys)/2])
	if err != nil {
		return nil, err
	}
	second, err := s.readable(ctx, keys[len(keys)/2:])
	return slices.Concat(first, second), err
}
