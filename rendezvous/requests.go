package rendezvous

import (
	"context"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/wire"
)

// maxWatches bounds the names and peers that one agent follows.
const maxWatches = 32 << 10

func (c *session) handle(ctx context.Context, encoded []byte) {
	request, err := wire.ParseMessage(encoded)
	if err != nil {
		c.end(err)
		return
	}
	c.mu.Lock()
	ending := c.ending
	c.mu.Unlock()
	if ending != nil {
		return
	}
	reply := wire.Message{Type: wire.TypeReply, ID: request.ID}
	switch request.Type {
	case wire.TypePing:
	case wire.TypeListen:
		reply.Public, err = c.listen(ctx, request)
	case wire.TypeDrain, wire.TypeUnlisten:
		err = c.leave(ctx, request)
	case wire.TypeResolve:
		reply.Endpoint, err = c.resolve(ctx, request)
	case wire.TypeIntroduce:
		reply.Ticket, err = c.introduce(ctx, request)
	case wire.TypeWatch:
		c.watchCredential(ctx, request.Credential)
		return
	default:
		err = fault.New(fault.NotAllowed, "this node does not know the request %.40q; upgrade it", request.Type)
	}
	if fault.Refused(err) {
		c.record("request refused", request, "error", err)
	}
	reply.Error = fault.From(err)
	c.send(reply)
}

func (c *session) record(event string, request wire.Message, more ...any) {
	c.service.Audit.Info(event, append([]any{"path", request.Path, "namespace", c.grant.Namespace, "key", c.grant.KeyName, "from", c.address}, more...)...)
}

func (c *session) listen(ctx context.Context, m wire.Message) (*wire.PublicAddress, error) {
	if m.Listen == nil {
		return nil, fault.New(fault.Invalid, "the request to listen says nothing of the endpoint")
	}
	r, err := c.service.Listen(ctx, Request{Listen: *m.Listen, Grant: c.grant, Path: m.Path, Instance: m.Instance, Address: c.address, Holder: c})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	previous := c.registrations[m.Instance]
	c.registrations[m.Instance] = r
	c.mu.Unlock()
	if previous != nil {
		previous.Lose(ctx)
	}
	return r.Public, nil
}

func (c *session) leave(ctx context.Context, m wire.Message) error {
	c.mu.Lock()
	r := c.registrations[m.Instance]
	if m.Type == wire.TypeUnlisten {
		delete(c.registrations, m.Instance)
	}
	c.mu.Unlock()
	switch {
	case r == nil:
		return nil
	case m.Type == wire.TypeDrain:
		return r.Drain(ctx)
	default:
		return r.Remove(ctx)
	}
}

func (c *session) resolve(ctx context.Context, m wire.Message) (*wire.Endpoint, error) {
	if err := c.grant.Allow(keys.Send, m.Path); err != nil {
		return nil, err
	}
	// Watching first, so that no change falls between the answer and the watch.
	c.keep("/"+m.Path.Key(), c.service.Watch(c.grant.Namespace, m.Path, func() {
		c.send(wire.Message{Type: wire.TypeChanged, Path: m.Path})
	}))
	endpoint, err := c.service.Resolve(ctx, c.grant.Namespace, m.Path)
	return &endpoint, err
}

func (c *session) introduce(ctx context.Context, m wire.Message) (wire.Ticket, error) {
	g := c.grant
	if err := g.Allow(keys.Send, m.Path); err != nil {
		return wire.Ticket{}, err
	}
	peer := wire.Peer{Fingerprint: m.Fingerprint, Key: g.KeyName, Credential: g.Credential, ExpiresIn: expiresIn(g.Expires)}
	ticket, err := c.service.Introduce(ctx, g.Namespace, m.Path, m.Instance, peer)
	if err != nil {
		return wire.Ticket{}, err
	}
	c.record("consumer introduced", m)
	return ticket, nil
}

func (c *session) watchCredential(ctx context.Context, credential string) {
	revoked := func(err error) {
		c.send(wire.Message{Type: wire.TypeRevoked, Credential: credential, Error: fault.From(err)})
	}
	if err := c.service.Keys.Check(ctx, credential); err != nil {
		revoked(err)
		return
	}
	c.keep(credential, c.service.Keys.Watch(keys.Grant{Namespace: c.grant.Namespace, Credential: credential}, revoked))
}

// keep holds a watch until the session ends, in place of any other of that name.
// An agent with too many is sent away, and returns with only those it still needs.
func (c *session) keep(name string, stop func()) {
	c.mu.Lock()
	previous := c.watches[name]
	c.watches[name] = stop
	tooMany := len(c.watches) > maxWatches
	c.mu.Unlock()
	if previous != nil {
		previous()
	}
	if tooMany {
		c.end(fault.New(fault.Busy, "this agent follows more than %d names and peers", maxWatches))
	}
}
