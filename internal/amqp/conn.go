package amqp

import (
	"container/list"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"example.com/halfway/internal/amqp/codec"
)

// errClosedByPeer ends the reader after the peer's close frame.
var errClosedByPeer = errors.New("closed by the peer")

// Conn is one connection.
type Conn struct {
	server  *Server
	socket  net.Conn
	handler Handler
	tasks   sync.WaitGroup // clean-ups of links that were closed from this side

	// The reader's.
	in        input
	state     State // of the disposition being handled
	opened    bool
	successor net.Conn
	place     *list.Element // in Server.anonymous

	// What has happened since the last tick.
	heard, wrote, writing atomic.Bool
	stopping              atomic.Bool

	mu       sync.Mutex // guards the rest, and all sessions and links; never held across I/O or a handler
	writable sync.Cond  // the writer waits here
	progress sync.Cond  // the reader waits here for output to leave and deliveries to be settled
	out      output
	reason   error // why the reader was stopped
	sessions map[uint16]*session
	links    int

	peerFrameSize  int
	unsettledCount int // transfers and outcomes received and not settled
	unsettledBytes int
	budget         *Budget // nil while anonymous
	held           int     // bytes that count towards it
	draining       bool    // links get no more credit
	backlogBytes   int     // of deliveries that wait in their links
	backlogged     []*Link // the links that have some
	starved        []*Link // links that were refused credit because of congestion
	clock          clock
}

func newConn(s *Server, socket net.Conn) *Conn {
	c := &Conn{server: s, socket: socket, sessions: map[uint16]*session{}, peerFrameSize: minFrameSize}
	c.in = input{source: socket, anonymous: true}
	c.out = output{round: 1, anonymous: true}
	c.writable.L, c.progress.L = &c.mu, &c.mu
	return c
}

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// Authenticated replaces the limits on an anonymous peer with a budget. Call it once, from a handler.
func (c *Conn) Authenticated(budget *Budget) {
	c.in.anonymous = false
	c.server.forgetAnonymous(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.budget = budget
	budget.used.Add(int64(c.held))
	c.out.anonymous, c.out.history = false, nil
	c.clock.auth.Stop()
}

func (c *Conn) serve(ctx context.Context) error {
	defer c.socket.Close()
	c.startClock()
	c.server.noteAnonymous(c)
	writerDone := make(chan struct{})
	go func() {
		defer close(writerDone)
		c.writeLoop()
	}()

	err := c.handshake()
	for err == nil {
		err = c.readFrame()
	}
	c.stopClock()
	c.server.forgetAnonymous(c)
	if c.successor != nil {
		c.endSessions()
		c.flushAndStop(writerDone)
		return c.relay(ctx)
	}
	err = c.sayGoodbye(err)
	c.endSessions()
	c.flushAndStop(writerDone)
	if _, told := errors.AsType[*Error](err); told {
		c.linger()
	}
	return err
}

// fill sends the answers to the frames handled so far, then waits for more input.
func (c *Conn) fill() error {
	c.mu.Lock()
	c.out.corked = false
	for c.reason == nil && (c.unsettledBytes > maxUnsettledBytes || len(c.out.Data) > maxOutputBytes) {
		c.writable.Signal()
		c.heard.Store(true)
		c.progress.Wait()
	}
	c.unlock()
	if err := c.in.fill(); err != nil {
		return err
	}
	c.heard.Store(true)
	c.mu.Lock()
	c.out.corked = true
	c.mu.Unlock()
	return nil
}

// next returns the next frame's performative and payload, skipping heartbeats.
func (c *Conn) next(kind byte) (p performative, err error) {
	for !c.stopping.Load() {
		f, complete, err := c.in.frame()
		switch {
		case err != nil:
			return p, err
		case !complete:
			if err := c.fill(); err != nil {
				return p, err
			}
		case len(f.body) == 0:
		case f.kind != kind:
			return p, Errorf(FramingError, "a frame of type %d came where one of type %d was due", f.kind, kind)
		default:
			body, payload, err := codec.Cut(f.body)
			descriptor, list := describe(body)
			return performative{descriptor, list, payload, f.channel}, undecodable(err)
		}
	}
	return p, net.ErrClosed
}

// performative is a frame's content, which borrows the read buffer.
type performative struct {
	descriptor uint64
	list       codec.Value
	payload    []byte
	channel    uint16
}

// undecodable returns the first error among errs as one for the peer.
func undecodable(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return Errorf(DecodeError, "a frame cannot be read: %v", err)
		}
	}
	return nil
}

func (c *Conn) readFrame() error {
	p, err := c.next(frameAMQP)
	if err != nil {
		return err
	}
	s := c.sessions[p.channel]
	switch {
	case p.descriptor == typeClose:
		return errClosedByPeer
	case p.descriptor == typeBegin && s == nil:
		return c.begin(p)
	case s == nil:
		return Errorf(IllegalState, "a frame came on channel %d, which has no session", p.channel)
	}
	switch p.descriptor {
	case typeTransfer:
		return s.transfer(p)
	case typeDisposition:
		return s.disposition(p)
	case typeFlow:
		return s.flow(p)
	case typeAttach:
		return s.attach(p)
	case typeDetach:
		return s.detach(p)
	case typeEnd:
		s.end()
		return nil
	default:
		return Errorf(IllegalState, "a frame of type %#x is out of place in a session", p.descriptor)
	}
}

// checkRoom refuses one more session or link where there are count already.
func (c *Conn) checkRoom(count, whileAnonymous int, what string) error {
	switch {
	case c.in.anonymous && count >= whileAnonymous:
		// Forced, since the peer's credential may be good and merely late.
		return Errorf(ConnectionForced, "a connection may have only %d %s before it is authorised; send a credential first", count, what)
	case count >= MaxLinks:
		return Errorf(ResourceLimitExceeded, "a connection may have only %d %s; close some, or open another", count, what)
	default:
		return nil
	}
}
