package broker

import (
	"cmp"
	"iter"
	"slices"
)

// run is a set of entries in the order of their sequence numbers. Entries nearly
// always join at the end and leave near the start, and then cost a constant
// time, which in a tree they would not. The zero run is empty.
type run struct {
	chunks [][]*entry // none is empty
	length int
}

// chunkLength pointers fill 2 KiB, with the allocator's header.
const chunkLength = 255

func (r *run) Len() int { return r.length }

// first returns the entry with the lowest number, or nil.
func (r *run) first() *entry {
	if r.length == 0 {
		return nil
	}
	return r.chunks[0][0]
}

// seek returns the place of the first entry whose number is at least sequence.
// If there is none, chunk is the number of chunks.
func (r *run) seek(sequence int64) (chunk, index int) {
	for end := len(r.chunks); chunk < end; {
		probe := (chunk + end) / 2
		if chunk == 0 {
			probe = 0
		}
		if c := r.chunks[probe]; c[len(c)-1].sequence < sequence {
			chunk = probe + 1
		} else {
			end = probe
		}
	}
	if chunk == len(r.chunks) || r.chunks[chunk][0].sequence >= sequence {
		return chunk, 0
	}
	index, _ = slices.BinarySearchFunc(r.chunks[chunk], sequence, func(e *entry, s int64) int { return cmp.Compare(e.sequence, s) })
	return chunk, index
}

func (r *run) get(sequence int64) *entry {
	if c, i := r.seek(sequence); c < len(r.chunks) && r.chunks[c][i].sequence == sequence {
		return r.chunks[c][i]
	}
	return nil
}

func (r *run) add(e *entry) {
	r.length++
	last := len(r.chunks) - 1
	switch {
	case last < 0:
		r.chunks = append(r.chunks, []*entry{e})
	case r.chunks[last][len(r.chunks[last])-1].sequence > e.sequence:
		c, i := r.seek(e.sequence)
		chunk := slices.Insert(r.chunks[c], i, e)
		if r.chunks[c] = chunk; len(chunk) >= 2*chunkLength {
			r.chunks[c] = slices.Clone(chunk[:chunkLength])
			r.chunks = slices.Insert(r.chunks, c+1, slices.Clone(chunk[chunkLength:]))
		}
	case len(r.chunks[last]) >= chunkLength:
		r.chunks = append(r.chunks, append(make([]*entry, 0, chunkLength), e))
	default:
		r.chunks[last] = append(r.chunks[last], e)
	}
}

// remove takes e out, if it is there.
func (r *run) remove(e *entry) {
	c, i := r.seek(e.sequence)
	if c == len(r.chunks) || r.chunks[c][i] != e {
		return
	}
	r.length--
	chunk := r.chunks[c]
	switch {
	case len(chunk) == 1 && c == 0 && len(r.chunks) > 1:
		r.chunks[0], r.chunks = nil, r.chunks[1:]
	case len(chunk) == 1:
		r.chunks = slices.Delete(r.chunks, c, c+1)
	case i == 0:
		chunk[0], r.chunks[c] = nil, chunk[1:]
	default:
		r.chunks[c] = slices.Delete(chunk, i, i+1)
	}
	// A straggler must not keep a whole chunk's memory.
	if len(chunk) == chunkLength/16 && c < len(r.chunks)-1 {
		r.chunks[c] = slices.Clone(r.chunks[c])
	}
}

// from yields the entries whose number is at least sequence. The run must not
// change meanwhile.
func (r *run) from(sequence int64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for c, i := r.seek(sequence); c < len(r.chunks); c, i = c+1, 0 {
			for _, e := range r.chunks[c][i:] {
				if !yield(e) {
					return
				}
			}
		}
	}
}
