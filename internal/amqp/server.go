// Package amqp is the server side of AMQP 1.0: SASL, connections, sessions,
// links, credit and settlement. What addresses and messages mean is its
// handler's business.
//
// A connection has two goroutines. Its reader calls the handlers, one frame at a
// time, and holds no lock while it does. Its writer sends whatever has gathered
// since the last write. The methods of Conn, Link and the deliveries may be
// called from any goroutine; they never wait for the peer and call no handler.
package amqp

import (
	"container/list"
	"context"
	"net"
	"sync"
	"time"
)

// Limits of a connection.
const (
	MaxFrameSize = 64 << 10
	// MaxLinks bounds sessions and links, each.
	MaxLinks = 8192

	// Until Conn.Authenticated, these apply to all that the peer has sent.
	MaxAnonymousBytes = 32 << 10
	maxAnonymousLinks = 32
	// Azure's Java clients begin a session for each entity or partition before they send any token.
	maxAnonymousSessions = 256
	// Beyond this many anonymous connections the oldest makes way, so that slow peers cannot keep a quick one out.
	maxAnonymous = 8192

	minFrameSize = 512 // what every peer must take
	linkCredit   = 2048
	// The reader pauses while more than this has been received and not settled.
	maxUnsettledBytes = 16 << 20
	// A link may have this many deliveries sent and not settled.
	maxUnsettled = 1 << 17
	// Links have no credit while this much waits to be written.
	congestedBytes = 256 << 10
	// The reader pauses while this much waits, since the peer reads no answers.
	maxOutputBytes = 2 * congestedBytes

	authTimeout  = 19 * time.Second // until Conn.Authenticated
	idleTimeout  = 4 * time.Minute  // in which a peer sends nothing, or reads nothing
	closeTimeout = 2 * time.Second
	minHeartbeat = 100 * time.Millisecond
)

// Server holds what its connections share. It opens no socket.
type Server struct {
	ContainerID string
	// Mechanisms are the SASL mechanisms offered. Each must need one message only.
	Mechanisms []string
	// DrainTimeout is how long, at a shutdown, a peer has to settle what it has been sent.
	DrainTimeout time.Duration
	mu           sync.Mutex
	anonymous    list.List // of *Conn, oldest first
}

// Handler decides what a connection may do. An error that is an *Error reaches the peer as it is.
type Handler interface {
	// Authenticate judges a SASL exchange. A peer may also skip SASL.
	Authenticate(mechanism string, response []byte, hostname string) error
	// Open is given the host name that the peer asked for, if any.
	Open(hostname string) error
	// Attach must see to it that the link is accepted or closed, now or later.
	Attach(*Link)
}

// Serve runs one connection and closes it. When ctx ends, Serve stops delivering,
// lets both sides settle what they have, and tells the peer to reconnect. It
// returns why the connection ended, or nil if the peer closed it in good order.
func (s *Server) Serve(ctx context.Context, socket net.Conn, newHandler func(*Conn) Handler) error {
	c := newConn(s, socket)
	c.handler = newHandler(c)
	defer context.AfterFunc(ctx, c.drain)()
	return c.serve(ctx)
}

func (s *Server) noteAnonymous(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.anonymous.Len() >= maxAnonymous {
		s.anonymous.Remove(s.anonymous.Front()).(*Conn).Close(Errorf(ConnectionForced, "too many connections are not authorised yet; connect again"))
	}
	c.place = s.anonymous.PushBack(c)
}

func (s *Server) forgetAnonymous(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.anonymous.Remove(c.place) // which does nothing a second time
}
