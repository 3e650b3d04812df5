package broker

import "slices"

// fifo is a queue that stops allocating once it has reached its usual length.
type fifo[T comparable] struct {
	items []T
	head  int
}

func (f *fifo[T]) len() int { return len(f.items) - f.head }

func (f *fifo[T]) first() T { return f.items[f.head] }

func (f *fifo[T]) push(item T) { f.items = append(f.items, item) }

func (f *fifo[T]) pop() T {
	item := f.first()
	if f.head++; f.head >= f.len() {
		f.items, f.head = slices.Delete(f.items, 0, f.head), 0
	}
	return item
}

func (f *fifo[T]) remove(item T) {
	if i := slices.Index(f.items[f.head:], item); i >= 0 {
		f.items = slices.Delete(f.items, f.head+i, f.head+i+1)
	}
}
