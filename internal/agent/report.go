package agent

import (
	"context"
	"log/slog"
	"net"
)

// Ended returns a session that has been closed without dialling. What is started on
// it checks its settings, and then fails with net.ErrClosed.
func Ended() *Session {
	s := &Session{log: slog.New(slog.DiscardHandler), listeners: map[string]*Listener{}}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.cancel(net.ErrClosed)
	return s
}

// Node is that of the listener's session.
func (l *Listener) Node() (string, error) { return l.session.Node() }

// Names reports on each name that is in use, by its path.
func (c *Consumer) Names() map[string]Status {
	inUse := map[string]Status{}
	for _, r := range c.allRemotes() {
		inUse[r.path.String()] = r.Status()
	}
	return inUse
}

// Traffic is the payload sent and received so far, for all names.
func (c *Consumer) Traffic() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	total := c.retired
	for _, r := range c.remotes {
		status := r.Status()
		total += status.Sent + status.Received
	}
	return total
}
