// Package store is the small interface behind which Halfway keeps everything:
// an ordered map of bytes with atomic, durable commits.
//
// The first byte of a key says whose it is:
//
//	'!'  the store itself (the format version)
//	'd'  the directory: CA, namespaces, keys, names, nodes
//	'm'  message stores, by namespace
package store

import (
	"context"
	"errors"
	"slices"
)

var (
	// ErrNotFound is returned by Get for a key that has no value.
	ErrNotFound = errors.New("store: no such key")
	// ErrConflict is returned by Commit when an Expect or a Fence does not hold.
	// Nothing was written.
	ErrConflict = errors.New("store: another writer got there first")
	// ErrDamaged is returned by a read that meets bytes that fail their checksum.
	// Other keys may still be read. A damaged key may outlast its deletion, and
	// a commit that puts one may fail so.
	ErrDamaged = errors.New("store: the stored bytes are damaged")
	// ErrFull is in the error of a Commit that found no space at all. No Commit
	// that succeeds afterwards is overtaken by that one.
	ErrFull = errors.New("the store's disk is full")
)

// Store is safe for concurrent use.
type Store interface {
	// Get returns a value that the caller may keep.
	Get(ctx context.Context, key []byte) ([]byte, error)

	// GetMany is Get for several keys at the price of one round trip. The value
	// of a missing key is nil; an empty value is not.
	GetMany(ctx context.Context, keys [][]byte) ([][]byte, error)

	// Scan visits the keys from start up to but not including end (nil: no end),
	// in order, until visit returns false. It sees one consistent state. The
	// slices are valid only during the call.
	Scan(ctx context.Context, start, end []byte, visit func(key, value []byte) bool) error

	// Commit applies all of the batch or none of it, and returns once that is on
	// disk. Readers may see it slightly earlier. After any error but ErrConflict
	// the outcome is unknown.
	Commit(ctx context.Context, batch *Batch) error

	// Room returns a fault.Quota error while the disk is too full for new
	// messages, or for that many bytes of them. Deletions and batches up to
	// SmallBatchSize still commit, until ErrFull. It costs no I/O.
	Room(bytes int64) error

	Close() error
}

// PrefixEnd returns the first key after all that start with prefix, or nil if
// there is none.
func PrefixEnd(prefix []byte) []byte {
	for i, last := range slices.Backward(prefix) {
		if last != 0xff {
			return append(prefix[:i:i], last+1)
		}
	}
	return nil
}

// MessagePrefix starts every key of a namespace's entities and messages.
func MessagePrefix(namespace string) []byte { return []byte("m" + namespace + "/") }

// IsMessageKey reports whether key is under the MessagePrefix of some namespace.
func IsMessageKey(key []byte) bool { return len(key) > 0 && key[0] == 'm' }
