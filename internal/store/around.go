package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
)

// Span is the keys from Start up to but not including End (nil: no end).
type Span struct{ Start, End []byte }

// LogValue implements slog.LogValuer.
func (s Span) LogValue() slog.Value { return slog.StringValue(fmt.Sprintf("%q to %q", s.Start, s.End)) }

// Overlaps reports whether a key that starts with prefix may lie in s.
func (s Span) Overlaps(prefix []byte) bool {
	return bytes.Compare(prefix, Bound(s.End)) < 0 && bytes.Compare(s.Start, Bound(PrefixEnd(prefix))) < 0
}

// ScanAround is Scan that goes on past damage, and tells skip what it leaves out.
// An error from skip ends it. Each readable stretch is a consistent state of its own.
func ScanAround(ctx context.Context, s Store, keys Span, visit func(key, value []byte) bool, skip func(Span) error) error {
	for {
		next := bytes.Clone(keys.Start)
		err := s.Scan(ctx, keys.Start, keys.End, func(key, value []byte) bool {
			next = append(append(next[:0], key...), 0)
			return visit(key, value)
		})
		if !errors.Is(err, ErrDamaged) {
			return err
		}
		if keys.Start, err = pastDamage(ctx, s, Span{next, keys.End}); err != nil {
			return err
		}
		if err := skip(Span{next, keys.Start}); err != nil || bytes.Equal(keys.Start, keys.End) {
			return err
		}
	}
}

// pastDamage returns the first of keys from which a scan can start, or their end.
// No engine tells how far damage reaches, so it treats keys as numbers: it doubles
// its step until a scan works, and then halves it to find the edge.
func pastDamage(ctx context.Context, s Store, keys Span) (_ []byte, err error) {
	const precision = 32 // bytes by which that key may be longer than the last good one
	width := len(keys.Start) + precision
	keyOf := func(n *big.Int) []byte {
		if n.BitLen() <= 8*width {
			if key := n.FillBytes(make([]byte, width)); bytes.Compare(key, Bound(keys.End)) < 0 {
				return key
			}
		}
		return keys.End
	}
	damagedAt := func(n *big.Int) bool {
		key := keyOf(n)
		if err != nil || bytes.Equal(key, keys.End) {
			return false
		}
		failure := s.Scan(ctx, key, keys.End, func(_, _ []byte) bool { return false })
		if !errors.Is(failure, ErrDamaged) {
			err = failure
		}
		return errors.Is(failure, ErrDamaged)
	}

	bad, step := new(big.Int).SetBytes(append(bytes.Clone(keys.Start), make([]byte, precision)...)), big.NewInt(1)
	good := new(big.Int).Add(bad, step)
	for damagedAt(good) {
		bad.Set(good)
		good.Add(bad, step.Lsh(step, 1))
	}
	for step.Rsh(step, 1).Sign() > 0 {
		if middle := new(big.Int).Add(bad, step); damagedAt(middle) {
			bad = middle
		} else {
			good = middle
		}
	}
	key := keyOf(good)
	// A short key just above bad is padded to good, but sorts before it.
	if short := bytes.TrimRight(key, "\x00"); err == nil && len(short) < len(key) && !bytes.Equal(key, keys.End) {
		for ; len(short) < len(key); short = key[:len(short)+1] {
			if s.Scan(ctx, short, keys.End, func(_, _ []byte) bool { return false }) == nil {
				return short, nil
			}
		}
	}
	return key, err
}
