package servicebus

import (
	"context"
	"sync"
	"sync/atomic"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// Client is one connection.
type Client struct {
	server    *Server
	conn      *amqp.Conn
	ctx       context.Context // ends with the connection
	forwarded bool
	claims    claims
	tasks     sync.WaitGroup
	requests  chan struct{} // a place for each management request in progress

	// The reader's. The first credential fixes namespace and sets broker.
	namespace string
	broker    *broker.Broker
	tenant    *tenant
	generic   bool   // it logged in with a password, which Azure's clients do not
	declared  uint64 // transactions so far

	takesTokens atomic.Bool // a link to $cbs is open

	mu           sync.Mutex // guards the rest
	replies      replyLinks
	sessions     map[*amqp.Link]heldSession
	transactions map[string]*transaction
}

func (c *Client) start(ctx context.Context, s *Server, conn *amqp.Conn) {
	c.ctx, c.server, c.conn = ctx, s, conn
	c.claims = claims{keys: s.Keys, conn: conn, byAudience: map[string]*claim{}}
	c.requests = make(chan struct{}, maxRequests)
	c.replies, c.sessions, c.transactions = replyLinks{}, map[*amqp.Link]heldSession{}, map[string]*transaction{}
}

// Context ends with the connection.
func (c *Client) Context() context.Context { return c.ctx }

// Conn returns the connection.
func (c *Client) Conn() *amqp.Conn { return c.conn }

// Namespace returns the namespace of the connection's credentials.
func (c *Client) Namespace() string { return c.namespace }

// Broker returns that namespace's broker.
func (c *Client) Broker() *broker.Broker { return c.broker }

// Go runs work that must end soon after the Context does.
func (c *Client) Go(work func()) { c.tasks.Go(work) }

// handler keeps the methods that only the connection may call out of Client's.
type handler struct{ *Client }

func (h handler) Open(hostname string) error {
	h.noteHost(hostname)
	return nil
}

func (c *Client) noteHost(hostname string) {
	if c.namespace == "" {
		c.namespace = c.server.NamespaceOf(hostname)
	}
}

func (h handler) Attach(link *amqp.Link) {
	if err := h.attach(link); err != nil {
		link.Close(WireError(err))
	}
}

func (c *Client) attach(link *amqp.Link) error {
	a, err := ParseAddress(link.Address)
	switch {
	case err != nil:
		return err
	case a.key() == tokenNode:
		return c.attachTokenNode(link)
	// Azure's .NET and Java clients open these two before they have sent a token.
	case link.Coordinator:
		c.attachCoordinator(link)
		return nil
	case a.Management && (c.broker != nil || a.Path.IsRoot()):
		c.attachManagement(link, a)
		return nil
	case c.broker == nil:
		return c.noteRefusal(lacking(0, a, nil))
	case a.Path.IsRoot():
		return fault.New(fault.Invalid, "the link names no entity; give a queue's, topic's or subscription's path as its address")
	}
	if service := c.serviceOf(a.Path); service != nil {
		return service.Attach(c, link, a)
	}
	if link.Inbound {
		return c.attachSender(link, a)
	}
	return c.attachReceiver(link, a)
}

func (c *Client) serviceOf(path names.Path) Service {
	for _, service := range c.server.Services {
		if service.Serves(c.ctx, c.namespace, path) {
			return service
		}
	}
	return nil
}

// source returns the queue, or the dead-letter queue, at an address.
func (c *Client) source(a Address) (*broker.Source, error) {
	path, part, err := broker.ParseAddress(a.Path.String() + "/" + a.Rest)
	if err != nil {
		return nil, fault.New(fault.NotFound, "nothing is at %.100q; only $DeadLetterQueue, $Transfer/$DeadLetterQueue and $management may follow a path", a.key())
	}
	entity, err := c.broker.Entity(path)
	if err != nil {
		return nil, err
	}
	return entity.Source(part), nil
}

// noteRefusal logs err if it is about a key or its rights, and returns it.
func (c *Client) noteRefusal(err error) error {
	if err != nil && fault.Refused(err) {
		c.server.Audit.Info("AMQP client refused", "namespace", c.namespace, "from", c.conn.RemoteAddr().String(), "error", err)
	}
	return err
}
