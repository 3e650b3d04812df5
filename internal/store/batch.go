package store

import (
	"bytes"

	"example.com/halfway/internal/fault"
)

// The largest key, value and batch that every engine takes.
const (
	MaxKeySize   = 2048
	MaxValueSize = 128 << 20
	MaxBatchSize = 768 << 20
)

// SmallBatchSize is the bytes of values that a nearly full disk still takes.
const SmallBatchSize = 1 << 20

// OpKind says what an Op does.
type OpKind uint8

// The kinds of Op.
const (
	OpPut OpKind = iota
	OpDelete
	OpDeleteRange
)

// Op is one write. For OpDeleteRange, Value is the end of the range.
type Op struct {
	Kind       OpKind
	Key, Value []byte
}

// Bound returns the end of a range, with a key after all others in place of nil.
func Bound(end []byte) []byte {
	if end == nil {
		return bytes.Repeat([]byte{0xff}, MaxKeySize+1)
	}
	return end
}

// Condition is a value that a key must have for a batch to commit. A nil Value
// means that the key must be absent.
type Condition struct {
	Key, Value []byte
	// Shared conditions only guard the batch: it does not write Key.
	Shared bool
}

// Batch is a list of writes that take effect in order. It borrows the slices it
// is given until Commit returns. The zero Batch is empty.
type Batch struct {
	Ops        []Op
	Conditions []Condition
}

// Put sets key to value.
func (b *Batch) Put(key, value []byte) { b.Ops = append(b.Ops, Op{OpPut, key, value}) }

// Delete removes key, if it is there.
func (b *Batch) Delete(key []byte) { b.Ops = append(b.Ops, Op{OpDelete, key, nil}) }

// DeleteRange removes the keys from start up to but not including end (nil: no end).
func (b *Batch) DeleteRange(start, end []byte) { b.Ops = append(b.Ops, Op{OpDeleteRange, start, end}) }

// Expect makes the batch a compare-and-swap: of all batches that expect the same
// value of key and then write it, one commits.
func (b *Batch) Expect(key, value []byte) {
	b.Conditions = append(b.Conditions, Condition{key, value, false})
}

// Fence lets the batch commit only while key has value. Once a batch that expects
// and changes key has committed, no batch fenced with the old value does.
func (b *Batch) Fence(key, value []byte) {
	b.Conditions = append(b.Conditions, Condition{key, value, true})
}

// Reset empties the batch for reuse.
func (b *Batch) Reset() {
	clear(b.Ops)
	b.Ops, b.Conditions = b.Ops[:0], b.Conditions[:0]
}

// Size returns the bytes of the batch's keys and values.
func (b *Batch) Size() (size int) {
	for _, op := range b.Ops {
		size += len(op.Key) + len(op.Value)
	}
	return size
}

// Validate refuses a batch that is past a limit of size.
func (b *Batch) Validate() error {
	if size := b.Size(); size > MaxBatchSize {
		return fault.New(fault.TooLarge, "one commit writes at most %d bytes, not %d; send less at once", MaxBatchSize, size)
	}
	for _, op := range b.Ops {
		switch {
		case op.Kind != OpPut:
		case len(op.Key) == 0 || len(op.Key) > MaxKeySize:
			return fault.New(fault.TooLarge, "a stored key has 1 to %d bytes, not %d; use a shorter name or ID", MaxKeySize, len(op.Key))
		case len(op.Value) > MaxValueSize:
			return fault.New(fault.TooLarge, "a stored value has at most %d bytes, not %d; split it", MaxValueSize, len(op.Value))
		}
	}
	return nil
}
