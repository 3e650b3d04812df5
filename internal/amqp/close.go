package amqp

import (
	"errors"
	"io"
	"time"
)

// Close ends the connection and tells the peer why.
func (c *Conn) Close(err *Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopLocked(err)
}

func (c *Conn) stopLocked(reason error) {
	if c.reason != nil {
		return
	}
	c.reason = reason
	c.stopping.Store(true)
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // fails only if the socket is closed, which stops the reader too
	c.progress.Broadcast()
}

// sayGoodbye writes the close frame, and returns the true reason for it.
func (c *Conn) sayGoodbye(err error) error {
	c.mu.Lock()
	defer c.unlock()
	c.stopLocked(err)
	c.out.corked, err = false, c.reason
	cause, _ := errors.AsType[*Error](err)
	if errors.Is(err, errClosedByPeer) {
		err = nil
	} else if cause == nil {
		return err
	}
	c.awaitSettlement()
	if c.opened {
		f := c.out.begin(0, typeClose)
		cause.write(&c.out.Writer)
		c.out.end(f)
	}
	c.out.sealed = true
	return err
}

// awaitSettlement gives the peer a chance to learn what became of all it sent.
func (c *Conn) awaitSettlement() {
	late := false
	timer := time.AfterFunc(closeTimeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		late = true
		c.progress.Broadcast()
	})
	defer timer.Stop()
	for c.unsettledCount > 0 && !late {
		c.progress.Wait()
	}
}

// linger reads for a moment, since closing a socket with unread bytes resets
// it, and the peer would lose the frame that says what was wrong.
func (c *Conn) linger() {
	if c.socket.SetReadDeadline(time.Now().Add(closeTimeout/8)) == nil {
		_, _ = io.CopyN(io.Discard, c.socket, maxOutputBytes)
	}
}

func (c *Conn) endSessions() {
	for _, s := range c.sessions { // only the reader changes the map
		s.drop()
	}
	c.tasks.Wait()
}

// drain closes the connection once the peer has settled its deliveries, so that
// a restart makes few of them come twice.
func (c *Conn) drain() {
	c.mu.Lock()
	c.draining = true
	producing := c.outboundLinks()
	c.mu.Unlock()
	for _, l := range producing {
		l.producer.Ready()
	}
	const pause = 10 * time.Millisecond
	for deadline := time.Now().Add(c.server.DrainTimeout); c.delivering() && time.Now().Before(deadline); {
		time.Sleep(pause)
	}
	c.Close(Errorf(ConnectionForced, "the server is shutting down; connect again"))
}

func (c *Conn) outboundLinks() (links []*Link) {
	for _, s := range c.sessions {
		for _, l := range s.links {
			if l.phase == attached && !l.Inbound {
				links = append(links, l)
			}
		}
	}
	return links
}

func (c *Conn) delivering() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	busy := c.backlogBytes > 0
	for _, s := range c.sessions {
		busy = busy || len(s.unsettled) > 0
	}
	return busy && c.reason == nil
}
