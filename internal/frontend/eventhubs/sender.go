package eventhubs

import (
	"errors"
	"math"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/servicebus"
	"example.com/halfway/internal/frontend/servicebus/convert"
)

// The words of idempotent publishing. The last three are both link properties and annotations.
const (
	idempotentProducer = "com.microsoft:idempotent-producer"
	producerID         = "com.microsoft:producer-id"
	producerEpoch      = "com.microsoft:producer-epoch"
	producerSequence   = "com.microsoft:producer-sequence-number"
)

// sender is a link on which a client sends to a hub.
type sender struct {
	client    *servicebus.Client
	link      *amqp.Link
	hub       *broker.EventHub
	partition int
	producer  *broker.Producer // if it is idempotent
}

func attachSender(c *servicebus.Client, link *amqp.Link, hub *broker.EventHub, partition int) error {
	if err := hub.Entity().CheckSend(); err != nil {
		return err
	}
	s := &sender{client: c, link: link, hub: hub, partition: partition}
	terms := amqp.Terms{MaxMessageSize: int(hub.Entity().Settings().MaxMessageBytes)}
	if link.Desires(idempotentProducer) {
		terms.Properties = s.resume()
	}
	link.Receive(terms, s.take)
	return nil
}

// resume settles which producer the link is, and returns the properties that tell the client.
func (s *sender) resume() codec.Value {
	asked, producer := s.link.Properties, broker.NewProducer()
	if id := asked.Get(producerID); id.IsInteger() {
		producer, _ = s.hub.Resume(s.partition, id.Int())
		producer.ID = id.Int()
	}
	if epoch := asked.Get(producerEpoch); epoch.IsInteger() {
		producer.Epoch = int16(epoch.Int())
	}
	// A client that is about to repeat a batch must keep its own count.
	if last := asked.Get(producerSequence); last.IsInteger() {
		producer.Next = int32((last.Int() + 1) & math.MaxInt32)
	}
	s.producer = &producer
	var w codec.Writer
	entries := w.Map()
	w.Symbol(producerID)
	w.Long(producer.ID)
	w.Symbol(producerEpoch)
	w.Short(producer.Epoch)
	w.Symbol(producerSequence)
	w.Int(producer.Next - 1)
	w.End(entries)
	return w.First()
}

func (s *sender) take(t *amqp.Transfer) {
	err := s.send(t)
	if err == nil {
		return
	}
	refusal := servicebus.WireError(err)
	switch {
	case errors.Is(err, broker.ErrOutOfOrder):
		refusal.Condition = "com.microsoft:out-of-order-sequence"
	case errors.Is(err, fault.Stolen):
		refusal.Condition = "com.microsoft:producer-epoch-stolen"
	}
	t.Delivery.Settle(amqp.Verdict(refusal))
	if errors.Is(err, fault.NotFound) { // so that the client attaches anew if the name is used again
		s.link.Close(refusal)
	}
}

func (s *sender) send(t *amqp.Transfer) error {
	if t.Transaction != nil {
		return fault.New(fault.NotAllowed, "a hub takes no part in transactions; send the events as one batch, which is atomic")
	}
	return s.client.WithDecoder(func(d *convert.Decoder) error {
		events, err := d.Decode(t.Format, t.Payload)
		if err != nil {
			return err
		}
		batch := broker.Batch{Partition: s.partition, Events: events}
		if !d.PartitionKey.IsNull() {
			for _, event := range events {
				event.PartitionKey = d.PartitionKey
			}
		}
		if s.producer != nil && len(events) > 0 {
			batch.Producer = &broker.Producer{ID: s.producer.ID, Epoch: s.producer.Epoch, Next: numberOf(events[0])}
		}
		delivery := t.Delivery
		return s.hub.AppendAsync(func(err error) { delivery.Settle(amqp.Verdict(servicebus.WireError(err))) }, batch)
	})
}

// numberOf returns the number that an idempotent producer gave an event, or -1.
func numberOf(event *message.Message) int32 {
	for rest := event.Annotations; len(rest) > 0; {
		var key, value codec.Value
		key, rest, _ = codec.Cut(rest) // the decoder has validated them
		if value, rest, _ = codec.Cut(rest); key.Is(producerSequence) && value.IsInteger() {
			return int32(value.Int())
		}
	}
	return -1
}
