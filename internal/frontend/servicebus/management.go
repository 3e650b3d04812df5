package servicebus

import (
	"math"
	"strings"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/servicebus/convert"
	"example.com/halfway/internal/keys"
)

// maxRequests bounds a connection's management requests in progress. Its reader waits for a place.
const maxRequests = 32

// attachManagement checks no rights: each request's are checked as it comes.
func (c *Client) attachManagement(link *amqp.Link, a Address) {
	node := a.key()
	if !link.Inbound {
		c.attachReplies(link, node)
		return
	}
	maxBody := int64(maxBatchBytes)
	if c.claims.allow(0, a) == nil {
		if source, err := c.source(a); err == nil {
			maxBody = max(maxBody, source.Entity().MaxBodyBytes())
		}
	}
	link.Receive(amqp.Terms{MaxMessageSize: int(maxBody) + 2*broker.MaxHeaderBytes}, func(t *amqp.Transfer) {
		if r := c.readRequest(link, node, t); r != nil {
			c.startRequest(r, a)
		}
	})
}

func (c *Client) startRequest(r *Request, at Address) {
	var err error
	if r.Address = at; at.Path.IsRoot() {
		r.Address, err = ParseAddress(r.Properties.Get("name").Text() + "/" + managementNode)
	}
	if err == nil {
		err = c.admitRequest(r)
	}
	if err != nil || c.broker == nil { // without an error, the connection has been handed over
		c.finishRequest(r, err)
		return
	}
	c.requests <- struct{}{}
	c.Go(func() {
		defer func() { <-c.requests }()
		c.finishRequest(r, c.manage(r))
	})
}

func (c *Client) finishRequest(r *Request, err error) {
	if err != nil && c.broker != nil && r.transaction != nil && operationOf(r.Operation).role != passes {
		_ = c.inTransaction(r.transaction, func(*transaction) error { return err }) // dooms it
	}
	r.answer(err)
}

// operation is a request to a queue, topic or subscription. Its reply is a map.
type operation struct {
	*Request
	client *Client
	source *broker.Source
}

func (c *Client) manage(r *Request) (err error) {
	// Whoever may not see a hub is refused below, as if it were absent.
	if service := c.serviceOf(r.Address.Path); service != nil && c.Allow(0, r.Address) == nil {
		return service.Manage(c.ctx, c, r)
	}
	kind := operationOf(r.Operation)
	if err := c.Allow(kind.rights, r.Address); err != nil {
		return err
	}
	m := &operation{Request: r, client: c}
	if m.source, err = c.source(r.Address); err != nil {
		return err
	}
	switch {
	case kind.run == nil:
		return amqp.Errorf(amqp.NotImplemented, "%s has no operation %.60q", m.source, r.Operation)
	case r.transaction != nil && kind.role == refuses:
		return fault.New(fault.NotAllowed, "a transaction could not undo %s; do it outside", r.Operation)
	}
	entries := r.Reply.Map()
	defer r.Reply.End(entries)
	return kind.run(m)
}

// role is what an operation does when its request names a transaction, as all of
// those do that Azure's .NET client makes within a TransactionScope.
type role uint8

const (
	refuses role = iota
	joins        // it takes effect with the commit
	passes       // it takes effect at once, as receiving does
)

type operationKind struct {
	rights keys.Rights
	role   role
	run    func(*operation) error // nil for a name that is not known
}

func operationOf(name string) operationKind {
	switch strings.TrimPrefix(name, "com.microsoft:") {
	case "schedule-message":
		return operationKind{keys.Send, joins, (*operation).schedule}
	case "cancel-scheduled-message":
		return operationKind{keys.Send, joins, (*operation).cancelScheduled}
	case "renew-lock":
		return operationKind{keys.Listen, passes, (*operation).renewLocks}
	case "peek-message":
		return operationKind{keys.Listen, passes, (*operation).peek}
	case "receive-by-sequence-number":
		return operationKind{keys.Listen, passes, (*operation).receiveDeferred}
	case "update-disposition":
		return operationKind{keys.Listen, joins, (*operation).settle}
	case "batch-delete-messages":
		return operationKind{keys.Listen, refuses, (*operation).deleteMessages}
	case "renew-session-lock":
		return operationKind{keys.Listen, passes, (*operation).renewSession}
	case "get-session-state":
		return operationKind{keys.Listen, passes, (*operation).getSessionState}
	case "set-session-state":
		return operationKind{keys.Listen, joins, (*operation).setSessionState}
	case "get-message-sessions":
		return operationKind{keys.Listen, passes, (*operation).listSessions}
	case "add-rule":
		return operationKind{keys.Listen, refuses, (*operation).addRule}
	case "remove-rule":
		return operationKind{keys.Listen, refuses, (*operation).removeRule}
	case "enumerate-rules":
		return operationKind{keys.Listen, passes, (*operation).listRules}
	default:
		return operationKind{}
	}
}

// plan adds to the request's transaction.
func (m *operation) plan(add func(*broker.Transaction) error) error {
	return m.client.inTransaction(m.transaction, func(x *transaction) error { return add(x.work) })
}

// entry begins an entry of the reply, whose value the caller writes.
func (m *operation) entry(key string) *codec.Writer {
	m.Reply.String(key)
	return &m.Reply
}

func errField(name, want string) error {
	return fault.New(fault.Invalid, "the request's %q must be %s", name, want)
}

// count returns a field that is a number of things, or 0.
func (m *operation) count(name string) int {
	return int(min(max(m.Body.Get(name).Int(), 0), math.MaxInt32))
}

func (m *operation) page(limit int) (skip, top int) {
	if top = min(m.count("top"), limit); top == 0 {
		top = limit
	}
	return m.count("skip"), top
}

// items returns a field that is a list or array, not empty, of values that read accepts.
func items[T any](m *operation, name, want string, read func(codec.Value) (T, bool)) (all []T, _ error) {
	for v := range m.Body.Get(name).All() {
		item, ok := read(v)
		if !ok {
			return nil, errField(name, want)
		}
		if all = append(all, item); len(all) > convert.MaxBatch {
			return nil, fault.New(fault.TooLarge, "the request has more than %d %s; send fewer at once", convert.MaxBatch, name)
		}
	}
	if all == nil {
		return nil, errField(name, want)
	}
	return all, nil
}

func (m *operation) tokens() ([]broker.Token, error) {
	return items(m, "lock-tokens", "an array of UUIDs", func(v codec.Value) (token broker.Token, ok bool) {
		copy(token[:], v.Bytes())
		return token, v.Kind() == codec.UUID
	})
}

func (m *operation) sequences() ([]int64, error) {
	return items(m, "sequence-numbers", "an array of integers", func(v codec.Value) (int64, bool) { return v.Int(), v.IsInteger() })
}
