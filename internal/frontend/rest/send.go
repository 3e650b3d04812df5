package rest

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/uuid"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

func (x *request) send() error {
	if x.part != broker.Main {
		return fault.New(fault.NotAllowed, "nothing can be sent to a dead-letter queue; send to %s", x.path)
	}
	if err := x.entity.CheckSend(); err != nil {
		return err
	}
	if schema.IsBatch(x.r.Header.Get("Content-Type")) {
		return x.withBody("batch", schema.MaxBatchBytes, func(body, _ []byte) error {
			messages, err := schema.ParseBatch(body)
			if err != nil {
				return err
			}
			return x.enqueue(messages...)
		})
	}
	m := &message.Message{}
	if err := schema.ReadHeader(x.r.Header, m); err != nil {
		return err
	}
	return x.withBody("message", x.entity.MaxBodyBytes(), func(body, room []byte) error {
		m.Body, m.Room = body, room
		return x.enqueue(m)
	})
}

// enqueue answers with the id and the sequence number of the first message.
func (x *request) enqueue(messages ...*message.Message) error {
	if x.entity.Kind() == broker.Hub {
		hub, _ := x.entity.Hub()
		return hubRequest{x, hub}.appendEvents(messages)
	}
	ctx := x.r.Context()
	var crowded error
	if x.entity.Kind() == broker.Buffer {
		p, err := x.startPoll(x.serving)
		if err != nil {
			return err
		}
		defer p.stop()
		var cancel func()
		ctx, cancel = context.WithTimeout(p.ctx, p.wait)
		defer cancel()
		crowded = p.crowded
	}
	first := messages[0]
	if first.ID.IsNull() {
		first.ID = message.String(uuid.NewString())
	}
	sequences, err := x.entity.Send(ctx, messages...)
	switch full := errors.Is(err, fault.Quota); {
	case full && errors.Is(ctx.Err(), context.Canceled):
		return context.Cause(ctx)
	case full && crowded != nil:
		return crowded
	case err != nil:
		return err
	}
	schema.WriteJSONHeaders(x.w.Header(), schema.BrokerProperties{MessageID: new(first.ID.String()), SequenceNumber: sequences[0]}, nil)
	x.w.WriteHeader(http.StatusCreated)
	return nil
}

func (x *request) cancelScheduled() error {
	sequence, err := x.sequence()
	if err != nil {
		return err
	}
	return x.entity.CancelScheduled(x.r.Context(), sequence)
}
