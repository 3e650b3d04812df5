//go:build !unix

package httptarget

import (
	"errors"
	"net"
	"os"
	"time"
)

// quietCheck returns a function that reports whether a connection is open and has
// nothing to be read. A connection that is not quiet is of no further use.
func quietCheck(c net.Conn) func() bool {
	return func() bool {
		const glance = 200 * time.Microsecond
		_ = c.SetReadDeadline(time.Now().Add(glance))
		_, err := c.Read(make([]byte, 1))
		return errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Time{}) == nil
	}
}
