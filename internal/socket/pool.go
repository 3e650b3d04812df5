// Package socket moves bytes through sockets with as few copies, system calls and
// idle buffers as Go allows.
package socket

import (
	"math/bits"
	"sync"
)

const (
	minShift = 10
	maxShift = 19
	// MaxBuffer is the largest buffer that a Pool lends.
	MaxBuffer = 1 << maxShift
)

// Buffer is borrowed memory. Its length is the size that was asked for.
type Buffer struct{ Bytes []byte }

// Pool lends buffers in powers of two. The zero Pool is ready, and safe for
// concurrent use.
type Pool struct {
	classes [maxShift - minShift + 1]sync.Pool
}

func class(size int) int { return max(bits.Len(uint(max(size, 1)-1)), minShift) - minShift }

// Get borrows size bytes, at most MaxBuffer, with arbitrary contents.
func (p *Pool) Get(size int) *Buffer {
	b, ok := p.classes[class(size)].Get().(*Buffer)
	if !ok {
		b = &Buffer{make([]byte, 1<<(class(size)+minShift))}
	}
	b.Bytes = b.Bytes[:size]
	return b
}

// Put returns a buffer. It accepts nil.
func (p *Pool) Put(b *Buffer) {
	if b != nil {
		p.classes[class(cap(b.Bytes))].Put(b)
	}
}

// ProxyBuffers is an httputil.BufferPool. The zero value is ready.
type ProxyBuffers struct{ pool Pool }

// Get implements httputil.BufferPool.
func (p *ProxyBuffers) Get() []byte { return p.pool.Get(32 << 10).Bytes }

// Put implements httputil.BufferPool.
func (p *ProxyBuffers) Put(b []byte) { p.pool.Put(&Buffer{b}) }
