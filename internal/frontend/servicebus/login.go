package servicebus

import (
	"context"
	"strings"
	"time"

	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/sas"
)

// admitTimeout bounds the wait for a namespace's owner, or for its broker to open.
const admitTimeout = 15 * time.Second

// Authenticate leaves any mechanism but PLAIN to bring its tokens to $cbs.
func (h handler) Authenticate(mechanism string, response []byte, hostname string) error {
	if h.noteHost(hostname); mechanism != "PLAIN" {
		return nil
	}
	h.generic = true
	_, credentials, _ := strings.Cut(string(response), "\x00")
	keyName, secret, _ := strings.Cut(credentials, "\x00")
	grant, err := h.server.Keys.VerifyPassword(h.ctx, h.namespace, keyName, secret)
	if err == nil {
		err = h.admit(passwordAudience, grant)
	}
	if err != nil {
		return WireError(h.noteRefusal(err))
	}
	return nil
}

// admit takes a verified credential. If the connection is handed over instead, c.broker stays nil.
func (c *Client) admit(audience string, grant keys.Grant) error {
	if c.broker == nil {
		if err := c.bind(grant); err != nil || c.broker == nil {
			return err
		}
	}
	if grant.Namespace != c.namespace {
		return fault.New(fault.Forbidden, "this connection belongs to namespace %s; open another for %s", c.namespace, grant.Namespace)
	}
	return c.claims.put(audience, grant)
}

func (c *Client) bind(grant keys.Grant) error {
	ctx, cancel := context.WithTimeout(c.ctx, admitTimeout)
	defer cancel()
	s := c.server
	if !c.forwarded {
		owner, err := s.Namespaces.DialOwner(ctx, grant.Namespace)
		if err != nil {
			return err
		}
		if owner != nil {
			c.conn.HandOver(owner)
			return nil
		}
	}
	b, err := s.Namespaces.Broker(ctx, grant.Namespace)
	if err != nil {
		return err
	}
	t, err := s.join(b, c.conn)
	if err != nil {
		s.leave(b, c.conn)
		return err
	}
	c.namespace, c.broker, c.tenant = grant.Namespace, b, t
	c.conn.Authenticated(&t.budget)
	s.Audit.Info("AMQP client connected", "namespace", c.namespace, "key", grant.KeyName, "from", c.conn.RemoteAddr().String())
	return nil
}

func (c *Client) attachTokenNode(link *amqp.Link) error {
	if !link.Inbound {
		c.attachReplies(link, tokenNode)
		return nil
	}
	if c.takesTokens.Swap(true) {
		return fault.New(fault.NotAllowed, "a link to $cbs is open on this connection already; use it, or close it first")
	}
	link.OnDetach(func() { c.takesTokens.Store(false) })
	link.Receive(amqp.Terms{MaxMessageSize: 2 * sas.MaxTokenLength}, func(t *amqp.Transfer) {
		if r := c.readRequest(link, tokenNode, t); r != nil {
			r.answer(c.noteRefusal(c.putToken(r)))
		}
	})
	return nil
}

func (c *Client) putToken(r *Request) error {
	if r.Operation != "put-token" {
		return fault.New(fault.Invalid, "$cbs has no operation %.60q; use put-token", r.Operation)
	}
	audience, err := ParseAddress(r.Properties.Get("name").Text())
	if err != nil {
		return err
	}
	if err := c.admitToken(string(r.Body.Bytes()), audience); err != nil || c.broker == nil {
		return err
	}
	if audience.Path.IsRoot() || c.serviceOf(audience.Path) != nil {
		return nil
	}
	_, err = c.source(audience) // the Go SDK reports a missing entity as such only here
	return err
}

func (c *Client) admitToken(token string, audience Address) error {
	grant, err := c.server.Keys.Verify(c.ctx, c.namespace, token)
	if err != nil {
		return explainToken(token, err)
	}
	// The namespace itself may be named with any token, which still opens only what it covers.
	if !audience.Path.IsRoot() {
		if err := grant.Allow(0, audience.Path, audience.suffix()); err != nil {
			return err
		}
	}
	return c.admit(audience.key(), grant)
}

// admitRequest takes the token within a management request, if the connection
// needs it. Event Hubs' .NET and Java clients show no other for such a request.
func (c *Client) admitRequest(r *Request) error {
	refusal := c.claims.allow(0, r.Address)
	if token := r.Properties.Get("security_token").Bytes(); len(token) > 0 && refusal != nil {
		refusal = c.admitToken(string(token), r.Address)
	} else if c.broker != nil {
		return nil // the operation's own check names the right that is lacking
	}
	return c.noteRefusal(refusal)
}

// explainToken puts Azure's words, which applications look for, before the refusal of an expired token.
func explainToken(text string, refusal error) error {
	token, err := sas.ParseToken(text)
	if err != nil || fault.CodeOf(refusal) != fault.Expired || token.Expires.After(time.Now()) {
		return refusal
	}
	return fault.New(fault.Expired, "ExpiredToken: The token is expired. Expiration time: %s: %w",
		token.Expires.UTC().Format(time.RFC3339), refusal)
}
