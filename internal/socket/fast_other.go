//go:build !linux

package socket

import "net"

// Fast returns c. Only Linux has a faster way.
func Fast(c net.Conn) net.Conn { return c }
