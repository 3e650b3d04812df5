package rendezvous

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
)

// TicketLife is how long the two sides of a pipe have to arrive.
const TicketLife = 30 * time.Second

// meeting is a pipe that is waiting for its two sides.
type meeting struct {
	namespace string
	tickets   [2]wire.Ticket
	arrivals  chan arrival // unbuffered: the meeting takes a connection or never sees it
	ctx       context.Context
	cancel    context.CancelFunc
	// waiting also ends with the listener's registration, since its offer may have been lost.
	waiting context.Context
	abandon context.CancelFunc
}

// arrival brings a connection or, for a side that is the node itself, asks for one.
type arrival struct {
	conn  net.Conn
	claim chan net.Conn
}

// arrange issues two tickets. The pipe lasts only while both credentials do.
func (s *Service) arrange(namespace, registration string, credentials ...string) (*meeting, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	release, err := s.reserveLocked(namespace, ResourcePipes, MaxPipes)
	if err != nil {
		return nil, err
	}
	m := &meeting{namespace: namespace, tickets: [2]wire.Ticket{wire.NewTicket(s.Node), wire.NewTicket(s.Node)}, arrivals: make(chan arrival)}
	m.ctx, m.cancel = context.WithCancel(s.ctx)
	m.waiting, m.abandon = context.WithTimeout(m.ctx, TicketLife)
	s.tickets[m.tickets[0]], s.tickets[m.tickets[1]] = m, m
	if s.awaited[registration] == nil {
		s.awaited[registration] = map[*meeting]struct{}{}
	}
	s.awaited[registration][m] = struct{}{}
	context.AfterFunc(m.waiting, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.awaited[registration], m); len(s.awaited[registration]) == 0 {
			delete(s.awaited, registration)
		}
	})
	s.pipes.Go(func() {
		defer release()
		defer m.cancel()
		for _, credential := range credentials {
			if credential != "" {
				defer s.Keys.Watch(keys.Grant{Namespace: namespace, Credential: credential}, func(error) { m.cancel() })()
			}
		}
		s.host(m)
	})
	return m, nil
}

// abandonMeetings tells the consumers that wait for a registration to ask again.
func (s *Service) abandonMeetings(registration string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for m := range s.awaited[registration] {
		m.abandon()
	}
}

func (s *Service) host(m *meeting) {
	defer context.AfterFunc(s.inviting, m.abandon)()
	var sides []arrival
	for len(sides) < len(m.tickets) && m.waiting.Err() == nil {
		select {
		case side := <-m.arrivals:
			sides = append(sides, side)
		case <-m.waiting.Done():
		}
	}
	m.abandon()
	s.take(m.tickets[0])
	s.take(m.tickets[1])
	if len(sides) < len(m.tickets) {
		if len(sides) == 1 && sides[0].conn != nil {
			_ = sides[0].conn.Close()
		}
		return
	}
	switch a, b := sides[0], sides[1]; {
	case a.conn != nil && b.conn != nil:
		s.join(m.ctx, a.conn, b.conn, s.meter(m.namespace))
	case a.conn != nil:
		m.hand(b.claim, a.conn)
	case b.conn != nil:
		m.hand(a.claim, b.conn)
	default:
		left, right := net.Pipe()
		m.hand(a.claim, left)
		m.hand(b.claim, right)
	}
}

func (m *meeting) hand(claim chan<- net.Conn, conn net.Conn) {
	select {
	case claim <- conn:
	case <-m.ctx.Done():
		_ = conn.Close()
	}
}

// join copies both ways until either ends. Carriers are never half closed. meter
// is nil for a carrier that is only passed to the node of its ticket, which counts it.
func (s *Service) join(ctx context.Context, a, b net.Conn, meter *atomic.Int64) {
	cut := func() {
		socket.Cut(a)
		socket.Cut(b)
	}
	defer context.AfterFunc(ctx, cut)()
	// An agent always reads its carrier, and has left a silent one long before.
	const patience = 30 * time.Second
	socket.GiveUpAfter(a, patience)
	socket.GiveUpAfter(b, patience)
	count := func(n int) {
		if s.relayed.Add(int64(n)); meter != nil {
			meter.Add(int64(n))
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.splicer.Copy(a, b, count)
		cut()
	}()
	s.splicer.Copy(b, a, count)
	cut()
	<-done
}

func (s *Service) take(ticket wire.Ticket) *meeting {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.tickets[ticket]
	delete(s.tickets, ticket)
	return m
}

func errBadTicket() error {
	return fault.New(fault.Forbidden, "the ticket is unknown, used or expired; ask for another introduction")
}

// Redeem takes one side of a pipe. If the ticket is good it calls accept for the
// connection, which it then owns. Another node's ticket is passed on to that node.
func (s *Service) Redeem(ticket wire.Ticket, accept func() (net.Conn, error)) error {
	if ticket.Node() != s.Node {
		return s.passOn(ticket, accept)
	}
	m := s.take(ticket)
	if m == nil {
		return errBadTicket()
	}
	conn, err := accept()
	if err != nil {
		m.cancel()
		return nil // accept has answered as well as it could
	}
	select {
	case m.arrivals <- arrival{conn: conn}:
	case <-m.ctx.Done():
		_ = conn.Close()
	}
	return nil
}

func (s *Service) passOn(ticket wire.Ticket, accept func() (net.Conn, error)) error {
	issuer, err := s.Claim(s.inviting, ticket)
	if err != nil {
		return errBadTicket()
	}
	conn, err := accept()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		_ = issuer.Close()
	case s.leaving:
		_ = issuer.Close()
		_ = conn.Close()
	default:
		s.pipes.Go(func() { s.join(s.ctx, conn, issuer, nil) })
	}
	return nil
}

// Claim is Redeem for a side that is the node itself.
func (s *Service) Claim(ctx context.Context, ticket wire.Ticket) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, TicketLife)
	defer cancel()
	if ticket.Node() != s.Node {
		conn, err := s.Cluster.Dial(ctx, ticket.Node())
		if err != nil {
			return nil, err
		}
		return conn, ticket.Present(ctx, conn)
	}
	m := s.take(ticket)
	if m == nil {
		return nil, errBadTicket()
	}
	claim, arrivals := make(chan net.Conn), m.arrivals
	for {
		select {
		case arrivals <- arrival{claim: claim}:
			arrivals = nil
		case conn := <-claim:
			return conn, nil
		case <-m.ctx.Done():
			return nil, fault.New(fault.NoListener, "the other side did not come to the node")
		case <-ctx.Done():
			m.cancel()
			return nil, ctx.Err()
		}
	}
}
