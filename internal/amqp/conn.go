package amqp

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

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
	partialBytes   int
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

// Authenticated lifts the limits on an anonymous peer. Call it from a handler.
func (c *Conn) Authenticated() {
	c.in.anonymous = false
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.anonymous, c.out.history = false, nil
	c.clock.auth.Stop()
}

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

func (c *Conn) serve(ctx context.Context) error {
	defer c.socket.Close()
	c.startClock()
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
		s.dropLinks()
	}
	c.tasks.Wait()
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
func (c *Conn) checkRoom(count int, what string) error {
	switch {
	case c.in.anonymous && count >= maxAnonymousLinks:
		return Errorf(UnauthorizedAccess, "a connection may have only %d %s before it is authorised", count, what)
	case count >= MaxLinks:
		return Errorf(ResourceLimitExceeded, "a connection may have only %d %s; close some, or open another", count, what)
	default:
		return nil
	}
}
