package socket

import (
	"io"
	"net"
)

// HalfCloser is a connection that can end its sending side alone.
type HalfCloser interface{ CloseWrite() error }

// CloseWrite ends c's sending side, or all of c if it cannot be half closed.
func CloseWrite(c io.Closer) error {
	if half, ok := c.(HalfCloser); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

// Unwrapper is a connection laid over another, as tls.Conn is.
type Unwrapper interface{ NetConn() net.Conn }

// Resetter is a connection with its own way of reporting a failure to its peer.
type Resetter interface{ Reset(cause error) }

// Reset closes c so that its peer sees a failure and not a clean end, where the
// protocol can tell them apart.
func Reset(c io.Closer, cause error) {
	switch c := c.(type) {
	case Resetter:
		c.Reset(cause)
	case *net.TCPConn:
		_ = c.SetLinger(0)
		_ = c.Close()
	case Unwrapper:
		Reset(c.NetConn(), cause)
	default:
		_ = c.Close()
	}
}

// LazyReader is ReadPooled for a source that can wait without a buffer.
type LazyReader interface {
	ReadLazily(pool *Pool, size int) (*Buffer, error)
}

// ReadPooled reads up to size bytes into a borrowed buffer, which is nil if there
// were none. From a LazyReader it borrows nothing while it waits.
func ReadPooled(r io.Reader, pool *Pool, size int) (*Buffer, error) {
	if lazy, ok := r.(LazyReader); ok {
		return lazy.ReadLazily(pool, size)
	}
	buffer := pool.Get(size)
	n, err := r.Read(buffer.Bytes)
	if n == 0 {
		pool.Put(buffer)
		return nil, err
	}
	buffer.Bytes = buffer.Bytes[:n]
	return buffer, err
}

// Prefixed is a connection from which Prefix has been read already.
type Prefixed struct {
	net.Conn
	Prefix []byte
}

func (p *Prefixed) Read(b []byte) (int, error) {
	if len(p.Prefix) == 0 {
		return p.Conn.Read(b)
	}
	n := copy(b, p.Prefix)
	p.Prefix = p.Prefix[n:]
	return n, nil
}

// CloseWrite implements HalfCloser.
func (p *Prefixed) CloseWrite() error { return CloseWrite(p.Conn) }

// NetConn implements Unwrapper.
func (p *Prefixed) NetConn() net.Conn { return p.Conn }

// Cut closes c from the bottom up, so that no layer waits to say goodbye on a
// path that may be dead.
func Cut(c net.Conn) {
	if wrapped, ok := c.(Unwrapper); ok {
		Cut(wrapped.NetConn())
	}
	_ = c.Close()
}
