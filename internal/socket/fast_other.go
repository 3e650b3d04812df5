//go:build !linux

package socket

import (
	"net"
	"time"
)

// Fast returns c. Only Linux has a faster way.
func Fast(c net.Conn) net.Conn { return c }

// Losses is 0, since only Linux is asked.
func Losses(net.Conn) (sent, received uint32) { return 0, 0 }

// Arrived is 0, likewise.
func Arrived(net.Conn) int { return 0 }

// GiveUpAfter leaves that to the system.
func GiveUpAfter(net.Conn, time.Duration) {}
