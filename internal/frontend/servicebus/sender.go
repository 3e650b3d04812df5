package servicebus

import (
	"errors"
	"sync"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/servicebus/convert"
	"example.com/halfway/internal/keys"
)

// maxBatchBytes is the most that clients are told to put in one batch.
const maxBatchBytes = 1 << 20

var decoders = sync.Pool{New: func() any { return new(convert.Decoder) }}

// WithDecoder lends use a decoder, so that an idle link keeps none.
func (c *Client) WithDecoder(use func(*convert.Decoder) error) error {
	d := decoders.Get().(*convert.Decoder)
	defer decoders.Put(d)
	defer d.Reset()
	d.Turns = c.tenant.turns
	return use(d)
}

// sender is a link on which a client sends to an entity.
type sender struct {
	client *Client
	entity *broker.Entity
}

func (c *Client) attachSender(link *amqp.Link, a Address) error {
	entity, err := c.destination(link, a)
	// A transaction can span any entities, so a message sent via one goes straight to the other.
	if final := link.Properties.Get("com.microsoft:transfer-destination-address").Text(); err == nil && final != "" {
		if a, err = ParseAddress(final); err == nil {
			entity, err = c.destination(link, a)
		}
	}
	if err != nil {
		return err
	}
	maxBody := entity.MaxBodyBytes()
	var w codec.Writer
	properties := w.Map()
	w.Symbol("com.microsoft:max-message-batch-size")
	w.Ulong(uint64(min(maxBody, maxBatchBytes)))
	w.End(properties)
	s := &sender{c, entity}
	link.Receive(amqp.Terms{MaxMessageSize: int(maxBody) + broker.MaxHeaderBytes, Properties: w.First()}, s.take)
	return nil
}

func (c *Client) destination(link *amqp.Link, a Address) (*broker.Entity, error) {
	if err := c.Guard(link, keys.Send, a); err != nil {
		return nil, err
	}
	source, err := c.source(a)
	if err != nil {
		return nil, err
	}
	if source.Part() != broker.Main {
		return nil, errNoSends(source)
	}
	return source.Entity(), source.Entity().CheckSend()
}

func errNoSends(deadLetters *broker.Source) error {
	return fault.New(fault.NotAllowed, "%s takes no sends; dead-letter a message that you have received", deadLetters)
}

func (s *sender) take(t *amqp.Transfer) {
	err := s.client.WithDecoder(func(d *convert.Decoder) error {
		messages, invalid := d.Decode(t.Format, t.Payload) // which may wait, and so comes before the transaction
		if len(messages) == 1 {
			messages[0].Room = t.Room
		}
		send := func(x *transaction) error {
			if invalid != nil {
				return invalid
			}
			return s.send(t.Delivery, x, messages)
		}
		if t.Transaction == nil {
			return send(nil)
		}
		return s.client.inTransaction(t.Transaction, send)
	})
	if err != nil || t.Transaction != nil {
		t.Delivery.Settle(transactional(t.Transaction, err))
	}
}

// send adds messages to x, or without one sends them and has their delivery settled.
func (s *sender) send(delivery amqp.Delivery, x *transaction, messages []*message.Message) error {
	if err := s.post(delivery, x, messages); !errors.Is(err, fault.NotFound) {
		return err
	}
	successor, err := s.client.broker.Entity(s.entity.Path()) // it may have been made again
	if err != nil {
		return err
	}
	s.entity = successor
	return s.post(delivery, x, messages)
}

func (s *sender) post(delivery amqp.Delivery, x *transaction, messages []*message.Message) error {
	if x != nil {
		return x.work.Send(s.entity, messages...)
	}
	return s.entity.SendAsync(func(err error) { delivery.Settle(amqp.Verdict(WireError(err))) }, messages...)
}
