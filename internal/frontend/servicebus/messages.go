package servicebus

import (
	"context"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/frontend/servicebus/convert"
)

// The management operations on messages.

func (m *operation) schedule() error {
	if m.source.Part() != broker.Main {
		return errNoSends(m.source)
	}
	payloads, err := items(m, "messages", "a list of maps, each with a binary message", func(v codec.Value) ([]byte, bool) {
		payload := v.Get("message")
		return payload.Bytes(), payload.Kind() == codec.Binary
	})
	if err != nil {
		return err
	}
	return m.client.WithDecoder(func(d *convert.Decoder) error {
		d.Expect(len(payloads))
		var all []*message.Message
		for _, payload := range payloads {
			one, err := d.Decode(0, payload)
			if err != nil {
				return err
			}
			all = append(all, one...)
		}
		var sequences []int64
		if m.transaction == nil {
			ctx, cancel := context.WithCancel(m.client.ctx)
			defer cancel()
			if m.source.Entity().Kind() == broker.Buffer {
				cancel() // so that a full one refuses at once, as it does on a link
			}
			sequences, err = m.source.Entity().Send(ctx, all...)
		} else {
			err = m.plan(func(work *broker.Transaction) (err error) {
				sequences, err = work.Schedule(m.source.Entity(), all...)
				return err
			})
		}
		m.entry("sequence-numbers").Longs(sequences)
		return err
	})
}

func (m *operation) cancelScheduled() error {
	sequences, err := m.sequences()
	if err != nil {
		return err
	}
	if m.transaction != nil {
		return m.plan(func(work *broker.Transaction) error { return work.CancelScheduled(m.source.Entity(), sequences...) })
	}
	return m.source.Entity().CancelScheduled(m.client.ctx, sequences...)
}

func (m *operation) renewLocks() error {
	tokens, err := m.tokens()
	if err != nil {
		return err
	}
	ends, err := m.source.Renew(tokens...)
	m.entry("expirations").Timestamps(ends)
	return err
}

func (m *operation) peek() (err error) {
	from, limit := m.Body.Get("from-sequence-number").Int(), m.count("message-count")
	var deliveries []broker.Delivery
	if id := m.Body.Get("session-id"); id.IsText() {
		deliveries, err = m.source.PeekSession(m.client.ctx, id.Text(), from, limit)
	} else if session := m.client.sessionOf(m.Request, m.source); session != nil {
		deliveries, err = m.source.PeekSession(m.client.ctx, session.ID(), from, limit)
	} else {
		deliveries, err = m.source.Peek(m.client.ctx, from, limit)
	}
	if m.Body.Get("omit-message-body").Bool() {
		for i := range deliveries {
			deliveries[i].BodyKind, deliveries[i].Body = message.BodyData, nil
		}
	}
	m.replyWith(deliveries)
	return err
}

func (m *operation) receiveDeferred() error {
	sequences, err := m.sequences()
	if err != nil {
		return err
	}
	mode := broker.PeekLock
	if v := m.Body.Get("receiver-settle-mode"); v.IsInteger() && v.Int() == 0 {
		mode = broker.ReceiveAndDelete
	}
	receive := m.source.ReceiveDeferred
	if m.source.RequiresSession() {
		session, err := m.heldSession()
		if err != nil {
			return err
		}
		receive = session.ReceiveDeferred
	}
	deliveries, err := receive(m.client.ctx, mode, sequences...)
	m.replyWith(deliveries)
	return err
}

// replyWith gives each lock token twice, because clients look in different places.
func (m *operation) replyWith(deliveries []broker.Delivery) {
	m.NoContent = len(deliveries) == 0
	w := m.entry("messages")
	list := w.List()
	var head codec.Writer
	for i := range deliveries {
		d := &deliveries[i]
		entries := w.Map()
		if d.Token != (broker.Token{}) {
			m.entry("lock-token").UUID(d.Token)
		}
		head.Data = head.Data[:0]
		tail := encode(&head, m.source, d, true)
		m.entry("message").BinaryHeader(len(head.Data) + len(tail))
		w.Encoded(head.Data, 0)
		w.Encoded(tail, 0)
		w.End(entries)
	}
	w.End(list)
}

func (m *operation) settle() error {
	tokens, err := m.tokens()
	if err != nil {
		return err
	}
	s := broker.Settlement{Reason: m.Body.Get("deadletter-reason").Text(), Description: m.Body.Get("deadletter-description").Text()}
	switch m.Body.Get("disposition-status").Text() {
	case "completed":
		s.Outcome = broker.Complete
	case "abandoned":
		s.Outcome = broker.Abandon
	case "defered", "deferred":
		s.Outcome = broker.Defer
	case "suspended":
		s.Outcome = broker.DeadLetter
	default:
		return errField("disposition-status", "completed, abandoned, defered or suspended")
	}
	if s.Properties, err = convert.AppendProperties(nil, m.Body.Get("properties-to-modify")); err != nil {
		return err
	}
	settlements := make([]broker.Settlement, len(tokens))
	for i, token := range tokens {
		settlements[i], settlements[i].Token = s, token
	}
	if m.transaction == nil {
		return m.source.Settle(m.client.ctx, settlements...)
	}
	return m.plan(func(work *broker.Transaction) error {
		for _, settlement := range settlements {
			if err := work.Settle(m.source, settlement); err != nil {
				return err
			}
		}
		return nil
	})
}

func (m *operation) deleteMessages() error {
	selection := broker.Selection{Limit: m.count("message-count"), Before: m.Body.Get("enqueued-time-utc").Time(), ReadyOnly: true}
	if selection.Limit == 0 {
		return errField("message-count", "at least 1")
	}
	if id := m.Body.Get("session-id"); id.IsText() {
		selection.Session = new(id.Text())
	} else if session := m.client.sessionOf(m.Request, m.source); session != nil {
		selection.Session = new(session.ID())
	}
	deleted, err := m.source.Purge(m.client.ctx, selection)
	m.entry("message-count").Int(int32(deleted))
	return err
}
