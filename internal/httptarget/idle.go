package httptarget

import (
	"slices"
	"sync"
	"time"
)

const (
	// idleLife is shorter than any server's own limit, so that a server never closes
	// a connection as a request is put on it. That request could not be repeated.
	idleLife = time.Second
	maxIdle  = 1024
)

// idleConns are the HTTP/1.1 connections between requests.
type idleConns struct {
	mu      sync.Mutex
	conns   []*conn     // oldest first
	sweeper *time.Timer // runs while there are any
}

func (p *idleConns) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) == maxIdle {
		c.cut()
		return
	}
	if p.conns = append(p.conns, c); p.sweeper == nil {
		p.sweeper = time.AfterFunc(idleLife, func() { p.closeOlder(idleLife) })
	}
}

// take returns a connection that the target has not closed, or nil.
func (p *idleConns) take() *conn {
	for {
		p.mu.Lock()
		if len(p.conns) == 0 {
			p.mu.Unlock()
			return nil
		}
		last := len(p.conns) - 1
		c := p.conns[last]
		p.conns = slices.Delete(p.conns, last, last+1)
		p.mu.Unlock()
		if time.Since(c.idleSince) < idleLife && c.quiet() {
			return c
		}
		c.cut()
	}
}

func (p *idleConns) closeOlder(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *conn) bool {
		old := time.Since(c.idleSince) >= age
		if old {
			c.cut()
		}
		return old
	})
	if len(p.conns) > 0 {
		p.sweeper.Reset(idleLife)
	} else if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
}
