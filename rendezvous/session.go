package rendezvous

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
)

const (
	// maxQueued bounds what waits to be sent to one agent. Past it the channel is
	// cut; the agent reconnects and asks again.
	maxQueued = 32 << 10
	// While more than maxQueuedBytes wait, its requests are left in its socket.
	maxQueuedBytes = 1 << 20
	maxHandling    = 64 // requests of one agent at once; the rest wait in its socket
	writeTimeout   = 10 * time.Second
	bufferSize     = 512 // messages are small, and there may be 20,000 sessions
)

// session is one agent's control channel. An idle one has a single goroutine.
type session struct {
	service *Service
	ws      *websocket.Conn
	grant   keys.Grant
	address string

	handling chan struct{}
	workers  sync.WaitGroup // handlers and the writer

	mu            sync.Mutex
	queue         [][]byte
	queued        int       // bytes, with those being written
	written       sync.Cond // on mu: queued has fallen
	writing       bool
	ending        error
	pong          chan struct{} // nil unless a probe waits
	registrations map[string]*Registration
	watches       map[string]func() // how to stop each, by path or credential
}

// ServeControl takes the request for a control channel, from a verified caller at
// address. After an error nothing has been answered.
func (s *Service) ServeControl(w http.ResponseWriter, r *http.Request, grant keys.Grant, address string) error {
	s.mu.Lock()
	release, err := s.reserveLocked(grant.Namespace, ResourceAgents, MaxSessions)
	if err == nil {
		s.workers.Add(1)
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	ws, err := (&websocket.Upgrader{ReadBufferSize: bufferSize, WriteBufferSize: bufferSize}).Upgrade(w, r, nil)
	// A goroutine of its own lets go of the request and of the handshake's deep stack.
	go func() {
		defer s.workers.Done()
		defer release()
		if err == nil {
			s.run(&session{
				service: s, ws: ws, grant: grant, address: address, handling: make(chan struct{}, maxHandling),
				registrations: map[string]*Registration{}, watches: map[string]func(){},
			})
		}
	}()
	return nil
}

func (s *Service) run(c *session) {
	c.written.L = &c.mu
	c.welcome()
	s.mu.Lock()
	if s.sessions[c] = struct{}{}; s.leaving {
		c.end(errLeaving())
	}
	s.mu.Unlock()
	unwatch := s.Keys.Watch(c.grant, c.end)
	uncut := context.AfterFunc(s.ctx, c.cut)

	ctx, cancel := context.WithCancel(s.ctx)
	c.end(c.read(ctx))
	cancel()
	c.workers.Wait()
	c.cut()
	uncut()
	unwatch()
	s.mu.Lock()
	delete(s.sessions, c)
	s.mu.Unlock()
	c.release()
}

// Rewelcome describes the node to every agent again, since the cluster has changed.
func (s *Service) Rewelcome() {
	welcome := s.Welcome()
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.sessions {
		c.send(wire.Message{Type: wire.TypeWelcome, Welcome: &welcome})
	}
}

func (c *session) welcome() {
	welcome := c.service.Welcome()
	c.send(wire.Message{Type: wire.TypeWelcome, Welcome: &welcome})
}

func (c *session) cut() { socket.Cut(c.ws.NetConn()) }

// read serves requests until the channel ends, and returns what to tell the agent.
func (c *session) read(ctx context.Context) error {
	alive := func() error { return c.ws.SetReadDeadline(time.Now().Add(wire.Silence)) }
	answerPing := c.ws.PingHandler()
	c.ws.SetPingHandler(func(data string) error {
		_ = alive()
		return answerPing(data)
	})
	c.ws.SetPongHandler(func(string) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pong != nil {
			close(c.pong)
			c.pong = nil
		}
		return nil
	})
	c.ws.SetReadLimit(wire.MaxRequest)
	for c.awaitRoom(); alive() == nil; c.awaitRoom() {
		_, encoded, err := c.ws.ReadMessage()
		if err != nil {
			break
		}
		c.handling <- struct{}{}
		c.workers.Go(func() {
			defer func() { <-c.handling }()
			c.handle(ctx, encoded)
		})
	}
	c.cut()
	return fault.New(fault.Unavailable, "the control channel has ended")
}

// awaitRoom keeps an agent that asks faster than it reads from filling the memory with
// replies. The writer ends the wait, at the latest by timing out.
func (c *session) awaitRoom() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.queued > maxQueuedBytes {
		c.written.Wait()
	}
}

// release gives up what the session held. A name stays reserved for a key that is
// still good.
func (c *session) release() {
	for _, stop := range c.watches {
		stop()
	}
	c.mu.Lock()
	registrations := c.registrations
	c.registrations = nil
	c.mu.Unlock()
	var releasing sync.WaitGroup
	for _, r := range registrations {
		releasing.Go(func() {
			if ctx := c.service.ctx; !fault.Refused(c.ending) {
				r.Lose(ctx)
			} else if err := r.Remove(ctx); err != nil {
				c.service.Log.Debug("cannot remove a listener", "error", err)
			}
		})
	}
	releasing.Wait()
}

func (c *session) send(m wire.Message) {
	encoded := m.Encode()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendLocked(encoded)
}

func (c *session) sendLocked(encoded []byte) {
	switch {
	case c.ending != nil:
	case len(c.queue) >= maxQueued:
		c.cut()
	default:
		if c.queue, c.queued = append(c.queue, encoded), c.queued+len(encoded); !c.writing {
			c.writing = true
			c.workers.Go(c.write)
		}
	}
}

// end says goodbye, after which the writer cuts the channel.
func (c *session) end(reason error) {
	goodbye := wire.Message{Type: wire.TypeGoodbye, Error: fault.From(reason)}.Encode()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ending == nil {
		c.sendLocked(goodbye)
		c.ending = reason
	}
}

func (c *session) write() {
	for {
		c.mu.Lock()
		queue, ending := c.queue, c.ending
		c.queue, c.writing = nil, len(queue) > 0
		c.mu.Unlock()
		if len(queue) == 0 {
			if ending != nil {
				c.cut()
			}
			return
		}
		for _, encoded := range queue {
			_ = c.ws.SetWriteDeadline(time.Now().Add(writeTimeout))
			if c.ws.WriteMessage(websocket.TextMessage, encoded) != nil {
				c.cut() // the writes that follow fail at once
			}
			c.mu.Lock()
			c.queued -= len(encoded)
			c.mu.Unlock()
			c.written.Signal()
		}
	}
}

// Offer implements Holder.
func (c *session) Offer(instance string, offer Offer) {
	c.send(wire.Message{Type: wire.TypeOffer, Instance: instance, Ticket: offer.Ticket, Peer: offer.Peer})
}

// Dropped implements Holder.
func (c *session) Dropped(instance string) {
	c.mu.Lock()
	r := c.registrations[instance]
	c.mu.Unlock()
	// The agent may have registered the instance again already.
	if r != nil && c.service.registration(r.id) == nil {
		c.mu.Lock()
		if c.registrations[instance] == r {
			delete(c.registrations, instance)
		}
		c.mu.Unlock()
	}
	c.send(wire.Message{Type: wire.TypeDropped, Instance: instance})
}

// Probe implements Holder.
func (c *session) Probe(ctx context.Context) bool {
	c.mu.Lock()
	if c.pong == nil {
		c.pong = make(chan struct{})
	}
	pong := c.pong
	c.mu.Unlock()
	if c.ws.WriteControl(websocket.PingMessage, nil, time.Now().Add(ProbeTimeout)) != nil {
		return false
	}
	select {
	case <-pong:
		return true
	case <-ctx.Done():
		return false
	}
}
