package servicebus

import (
	"strings"
	"sync"

	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
)

// maxClaims leaves room for a token for every link.
const maxClaims = 2 * amqp.MaxLinks

// claimCost is what a claim counts towards its namespace's memory, besides its audience.
const claimCost = 1 << 10

// passwordAudience stands for the audience of SASL PLAIN, which no token can have.
const passwordAudience = "$password"

// claims are a connection's credentials, and the links that depend on them.
type claims struct {
	keys *keys.Keyring
	conn *amqp.Conn

	mu         sync.Mutex
	byAudience map[string]*claim
}

type claim struct {
	grant        keys.Grant
	stopWatching func()
	guards       map[*guard]struct{}
}

// guard is a link that lasts only while some claim allows it.
type guard struct {
	link    *amqp.Link
	rights  keys.Rights
	address Address
	claim   *claim
}

// put adds a credential, or renews the one for that audience.
func (c *claims) put(audience string, grant keys.Grant) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.byAudience[audience]
	if old == nil && len(c.byAudience) >= maxClaims {
		return fault.New(fault.Quota, "this connection holds %d tokens; open another", maxClaims)
	}
	if old == nil && !c.conn.Reserve(claimCost+len(audience)) {
		return errNoMemory()
	}
	fresh := &claim{grant: grant, guards: map[*guard]struct{}{}}
	fresh.stopWatching = c.keys.Watch(grant, func(cause error) { c.lapse(audience, fresh, cause) })
	c.byAudience[audience] = fresh
	if old != nil {
		old.stopWatching()
		c.reassign(old, nil)
	}
	return nil
}

func (c *claims) lapse(audience string, lapsed *claim, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byAudience[audience] != lapsed {
		return
	}
	delete(c.byAudience, audience)
	c.conn.Release(claimCost + len(audience))
	c.reassign(lapsed, cause)
	if len(c.byAudience) == 0 {
		// Forced, so that an idle client whose tokens ran out connects again when it next has work.
		c.conn.Close(amqp.Errorf(amqp.ConnectionForced, "the connection has no credential left: %v", cause))
	}
}

// reassign finds other claims for the links of one that is gone, or ends them.
func (c *claims) reassign(gone *claim, cause error) {
	for g := range gone.guards {
		err := c.attach(g)
		if err != nil && cause != nil {
			err = cause
		}
		if err != nil {
			g.link.Close(DetachError(err))
		}
	}
}

func (c *claims) attach(g *guard) (err error) {
	if g.claim, err = c.find(g.rights, g.address); err == nil {
		g.claim.guards[g] = struct{}{}
	}
	return err
}

// find returns a claim with the rights on an address: one put for it, or for a name above it.
func (c *claims) find(rights keys.Rights, a Address) (*claim, error) {
	var refusal error
	for audience := a.key(); ; {
		if found := c.byAudience[audience]; found != nil {
			if refusal = found.grant.Allow(rights, a.Path, a.suffix()); refusal == nil {
				return found, nil
			}
		}
		switch audience {
		case passwordAudience:
			return nil, lacking(rights, a, refusal)
		case "":
			audience = passwordAudience
		default:
			audience = audience[:max(strings.LastIndexByte(audience, '/'), 0)]
		}
	}
}

func lacking(rights keys.Rights, a Address, refusal error) error {
	if refusal == nil {
		refusal = fault.New(fault.Unauthorized,
			"this connection has no token for /%s; put one on $cbs, or use SASL PLAIN with a key's name and secret", a.Path)
	}
	if rights == 0 {
		return refusal
	}
	name := rights.String()
	return fault.New(fault.Forbidden, "Unauthorized access. '%s' claim(s) are required to perform this operation: %w",
		strings.ToUpper(name[:1])+name[1:], refusal)
}

func (c *claims) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for audience, held := range c.byAudience {
		held.stopWatching()
		c.conn.Release(claimCost + len(audience))
	}
	clear(c.byAudience)
}

func (c *claims) allow(rights keys.Rights, a Address) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.find(rights, a)
	return err
}

// Allow returns an error unless the connection has the rights on an address.
func (c *Client) Allow(rights keys.Rights, a Address) error {
	return c.noteRefusal(c.claims.allow(rights, a))
}

// Guard is Allow for a link, which is closed when its token expires or its key is revoked.
func (c *Client) Guard(link *amqp.Link, rights keys.Rights, a Address) error {
	g := &guard{link: link, rights: rights, address: a}
	c.claims.mu.Lock()
	err := c.claims.attach(g)
	c.claims.mu.Unlock()
	link.OnDetach(func() {
		c.claims.mu.Lock()
		defer c.claims.mu.Unlock()
		if g.claim != nil {
			delete(g.claim.guards, g)
		}
	})
	return c.noteRefusal(err)
}
