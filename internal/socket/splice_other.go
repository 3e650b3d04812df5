//go:build !linux

package socket

import "net"

// Splicer copies between connections. The zero Splicer is ready.
type Splicer struct{ pool Pool }

// Copy passes src to dst until either ends, and reports each amount to count.
func (s *Splicer) Copy(dst, src net.Conn, count func(int)) { copyPooled(&s.pool, dst, src, count) }

// Close releases what the Splicer holds.
func (*Splicer) Close() {}
