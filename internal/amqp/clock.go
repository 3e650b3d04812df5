package amqp

import "time"

const heartbeat = "\x00\x00\x00\x08\x02\x00\x00\x00"

// clock keeps a connection's time limits without reading the time for each frame.
type clock struct {
	auth, tick      *time.Timer
	period          time.Duration
	heartbeats      bool
	silent, blocked time.Duration // how long the peer has sent nothing, and read nothing
	stopped         bool
}

func (c *Conn) startClock() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock.auth = time.AfterFunc(authTimeout, func() {
		// Not UnauthorizedAccess, after which some clients never connect again.
		c.Close(Errorf(ConnectionForced, "the connection was not authorised within %v", authTimeout))
	})
	c.clock.period = idleTimeout / 4
	c.clock.tick = time.AfterFunc(c.clock.period, c.tick)
}

// startTicking begins the heartbeats of a peer that wants a frame every peerIdle.
func (c *Conn) startTicking(peerIdle time.Duration) {
	if peerIdle > 0 {
		// A write just after one tick is followed by a heartbeat two ticks later.
		c.clock.heartbeats, c.clock.period = true, min(c.clock.period, max(peerIdle/4, minHeartbeat))
		c.clock.tick.Reset(c.clock.period)
	}
}

func (c *Conn) stopClock() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock.stopped = true
	c.clock.auth.Stop()
	c.clock.tick.Stop()
}

func (c *Conn) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := &c.clock
	if k.stopped {
		return
	}
	wrote := c.wrote.Swap(false)
	if k.silent += k.period; c.heard.Swap(false) {
		k.silent = 0
	}
	if k.blocked += k.period; wrote || !c.writing.Load() {
		k.blocked = 0
	}
	if max(k.silent, k.blocked) >= idleTimeout {
		c.stopLocked(Errorf(ConnectionForced, "the peer was idle for %v", idleTimeout))
		return
	}
	if k.heartbeats && !wrote && len(c.out.Data) == 0 {
		c.out.raw(heartbeat)
	}
	c.writable.Signal() // even if corked: a handler may be taking its time
	k.tick.Reset(k.period)
}
