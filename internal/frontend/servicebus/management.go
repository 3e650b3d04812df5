package servicebus

import (
	"math"
	"strings"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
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
	if source, err := c.source(a); err == nil && c.Allow(0, a) == nil {
		maxBody = max(maxBody, source.Entity().Settings().MaxMessageBytes)
	}
	link.Receive(amqp.Terms{MaxMessageSize: int(maxBody) + 2*broker.MaxHeaderBytes}, func(t *amqp.Transfer) {
		r := c.readRequest(link, node, t)
		if r == nil {
			return
		}
		r.Address = a
		c.requests <- struct{}{}
		c.Go(func() {
			defer func() { <-c.requests }()
			err := c.manage(r)
			if err != nil && r.transaction != nil {
				_ = c.inTransaction(r.transaction, func(*transaction) error { return err }) // dooms it
			}
			r.answer(err, false)
		})
	})
}

// operation is a request to a queue, topic or subscription. Its reply is a map.
type operation struct {
	*Request
	client *Client
	source *broker.Source
}

func (c *Client) manage(r *Request) (err error) {
	if r.Address.Path.IsRoot() {
		if r.Address, err = ParseAddress(r.Properties.Get("name").Text() + "/" + managementNode); err != nil {
			return err
		}
	}
	// Whoever may not see a hub is refused below, as if it were absent.
	if service := c.serviceOf(r.Address.Path); service != nil && c.Allow(0, r.Address) == nil {
		return service.Manage(c.ctx, c, r)
	}
	rights, run := operationOf(strings.TrimPrefix(r.Operation, "com.microsoft:"))
	if err := c.Allow(rights, r.Address); err != nil {
		return err
	}
	m := &operation{Request: r, client: c}
	if m.source, err = c.source(r.Address); err != nil {
		return err
	}
	switch {
	case run == nil:
		return amqp.Errorf(amqp.NotImplemented, "%s has no operation %.60q", m.source, r.Operation)
	case r.transaction != nil && r.Operation != "com.microsoft:update-disposition":
		return fault.New(fault.NotAllowed, "a transaction takes only sends and settlements; do %s outside it", r.Operation)
	}
	entries := r.Reply.Map()
	defer r.Reply.End(entries)
	return run(m)
}

func operationOf(name string) (keys.Rights, func(*operation) error) {
	switch name {
	case "schedule-message":
		return keys.Send, (*operation).schedule
	case "cancel-scheduled-message":
		return keys.Send, (*operation).cancelScheduled
	case "renew-lock":
		return keys.Listen, (*operation).renewLocks
	case "peek-message":
		return keys.Listen, (*operation).peek
	case "receive-by-sequence-number":
		return keys.Listen, (*operation).receiveDeferred
	case "update-disposition":
		return keys.Listen, (*operation).settle
	case "batch-delete-messages":
		return keys.Listen, (*operation).deleteMessages
	case "renew-session-lock":
		return keys.Listen, (*operation).renewSession
	case "get-session-state":
		return keys.Listen, (*operation).getSessionState
	case "set-session-state":
		return keys.Listen, (*operation).setSessionState
	case "get-message-sessions":
		return keys.Listen, (*operation).listSessions
	case "add-rule":
		return keys.Listen, (*operation).addRule
	case "remove-rule":
		return keys.Listen, (*operation).removeRule
	case "enumerate-rules":
		return keys.Listen, (*operation).listRules
	default:
		return 0, nil
	}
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
		all = append(all, item)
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
