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

// ScanAround is Scan that goes on past damage, and tells skip what it leaves out, which
// may include readable keys between two damaged places. An error from skip ends it.
// Each readable stretch is a consistent state of its own.
func ScanAround(ctx context.Context, s Store, keys Span, visit func(key, value []byte) bool, skip func(Span) error) error {
	for stopped := false; ; {
		next := bytes.Clone(keys.Start)
		follow := func(key, value []byte) bool {
			next, stopped = append(append(next[:0], key...), 0), !visit(key, value)
			return !stopped
		}
		err := s.Scan(ctx, keys.Start, keys.End, follow)
		if !errors.Is(err, ErrDamaged) {
			return err
		}
		search := damageSearch{ctx: ctx, store: s, keys: Span{bytes.Clone(next), keys.End}}
		lost, keysBefore := search.find()
		if err = search.err; err == nil && keysBefore {
			err = ScanAround(ctx, s, Span{search.keys.Start, lost.Start}, follow, skip)
		}
		if err != nil || stopped {
			return err
		}
		if err := skip(lost); err != nil || bytes.Equal(lost.End, keys.End) {
			return err
		}
		keys.Start = lost.End
	}
}

// damageSearch finds the damage that a scan of keys meets before it yields any. No
// engine tells where that is, so it treats keys as numbers, and bisects.
type damageSearch struct {
	ctx   context.Context
	store Store
	keys  Span
	err   error // any but ErrDamaged; after it, nothing is damaged
}

// precision is the bytes by which an edge may be longer than the first of the keys.
const precision = 32

// find also reports whether keys lie before the damage, which an engine that reads
// ahead yields only to a scan that ends short of it.
func (d *damageSearch) find() (lost Span, keysBefore bool) {
	first := new(big.Int).SetBytes(append(bytes.Clone(d.keys.Start), make([]byte, precision)...))
	past := edge(first, func(n *big.Int) bool {
		start := d.key(n)
		return !bytes.Equal(start, d.keys.End) && d.probe(start, d.keys.End) == probeDamaged
	})
	if lost.End = d.key(past); !bytes.Equal(lost.End, d.keys.End) {
		// A short key sorts before its padded self.
		for size := len(bytes.TrimRight(lost.End, "\x00")); size < len(lost.End); size++ {
			if d.probe(lost.End[:size], d.keys.End) != probeDamaged {
				lost.End = lost.End[:size]
			}
		}
	}
	reach := edge(first, func(n *big.Int) bool { return n.Cmp(past) < 0 && d.probe(d.keys.Start, d.key(n)) != probeDamaged })
	if lost.Start = d.keys.Start; reach.Sub(reach, big.NewInt(1)).Cmp(first) > 0 {
		lost.Start = d.key(reach)
		keysBefore = d.probe(d.keys.Start, lost.Start) == probeFound
	}
	return lost, keysBefore
}

// edge returns a number above from at which holds stops being true. It doubles its
// step before it halves it, so as to find the nearest.
func edge(from *big.Int, holds func(*big.Int) bool) *big.Int {
	last, step := new(big.Int).Set(from), big.NewInt(1)
	for ; holds(new(big.Int).Add(last, step)); step.Lsh(step, 1) {
		last.Add(last, step)
	}
	for step.Rsh(step, 1).Sign() > 0 {
		if holds(new(big.Int).Add(last, step)) {
			last.Add(last, step)
		}
	}
	return last.Add(last, big.NewInt(1))
}

// key returns the key for n, or the end of the keys if it is not before that.
func (d *damageSearch) key(n *big.Int) []byte {
	if width := len(d.keys.Start) + precision; n.BitLen() <= 8*width {
		if key := n.FillBytes(make([]byte, width)); bytes.Compare(key, Bound(d.keys.End)) < 0 {
			return key
		}
	}
	return d.keys.End
}

type probeResult int

const (
	probeEmpty probeResult = iota
	probeFound
	probeDamaged
)

// probe reads the first key of a range.
func (d *damageSearch) probe(start, end []byte) (result probeResult) {
	if d.err != nil {
		return probeEmpty
	}
	err := d.store.Scan(d.ctx, start, end, func(_, _ []byte) bool {
		result = probeFound
		return false
	})
	if errors.Is(err, ErrDamaged) {
		return probeDamaged
	}
	d.err = err
	return result
}
