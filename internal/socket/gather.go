package socket

import (
	"net"
	"sync"
)

// Gatherer goes beneath TLS, whose every record would otherwise be a system call.
type Gatherer struct {
	net.Conn
	mu      sync.Mutex // TLS also writes while it reads
	records *Buffer    // nil unless gathering
}

// GathererOf returns the Gatherer that lies beneath c, or nil.
func GathererOf(c net.Conn) *Gatherer {
	switch c := c.(type) {
	case *Gatherer:
		return c
	case Unwrapper:
		return GathererOf(c.NetConn())
	}
	return nil
}

// Gather calls write, which is to send about size bytes through the layers above,
// and passes on what reaches g in one piece. One call at a time. g may be nil.
func (g *Gatherer) Gather(pool *Pool, size int, write func() error) error {
	if g == nil {
		return write()
	}
	// TLS adds 22 bytes to each record of up to 16 KiB.
	records := pool.Get(min(size+size/512+256, MaxBuffer))
	defer pool.Put(records)
	g.mu.Lock()
	records.Bytes, g.records = records.Bytes[:0], records
	g.mu.Unlock()

	err := write()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.records = nil; err == nil && len(records.Bytes) > 0 {
		_, err = g.Conn.Write(records.Bytes)
	}
	return err
}

func (g *Gatherer) Write(record []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	held := g.records
	if held != nil && len(held.Bytes) > 0 && len(record) > cap(held.Bytes)-len(held.Bytes) {
		if _, err := g.Conn.Write(held.Bytes); err != nil {
			return 0, err
		}
		held.Bytes = held.Bytes[:0]
	}
	if held == nil || len(record) > cap(held.Bytes) {
		return g.Conn.Write(record)
	}
	held.Bytes = append(held.Bytes, record...)
	return len(record), nil
}

// NetConn implements Unwrapper.
func (g *Gatherer) NetConn() net.Conn { return g.Conn }
