package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/google/uuid"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

// Limits of a batch.
const (
	maxBatchBytes = 4 << 20
	maxBatchCount = 5000
)

func (x *request) send() error {
	if x.part != broker.Main {
		return fault.New(fault.NotAllowed, "nothing can be sent to a dead-letter queue; send to %s", x.path)
	}
	if err := x.entity.CheckSend(); err != nil {
		return err
	}
	if schema.IsBatch(x.r.Header.Get("Content-Type")) {
		return x.withBody("batch", maxBatchBytes, func(body []byte) error {
			messages, err := parseBatch(body)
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
	return x.withBody("message", x.entity.Settings().MaxMessageBytes, func(body []byte) error {
		m.Body = body
		return x.enqueue(m)
	})
}

func parseBatch(body []byte) (messages []*message.Message, err error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields() // a misspelt Body would otherwise be lost in silence
	if first, _ := decoder.Token(); first != json.Delim('[') {
		return nil, fault.New(fault.Invalid, `a batch is a JSON array, such as [{"Body": "hello"}]`)
	}
	for decoder.More() {
		if len(messages) == maxBatchCount {
			return nil, fault.New(fault.TooLarge, "the batch has more than %d messages; send fewer at once", maxBatchCount)
		}
		var given schema.Message
		var m *message.Message
		if err = decoder.Decode(&given); err == nil {
			m, err = given.Message()
		}
		if messages = append(messages, m); err != nil {
			return nil, fault.New(fault.Invalid, "message %d of the batch is not usable: %w", len(messages), err)
		}
	}
	if _, err := decoder.Token(); err != nil || decoder.More() || len(messages) == 0 {
		return nil, fault.New(fault.Invalid, "the batch is empty, cut short or followed by more text; send one JSON array of messages")
	}
	return messages, nil
}

// enqueue answers with the id and the sequence number of the first message.
func (x *request) enqueue(messages ...*message.Message) error {
	ctx := x.r.Context()
	if x.entity.Kind() == broker.Buffer {
		if capacity := x.entity.Settings().Capacity; len(messages) > capacity {
			return fault.New(fault.TooLarge, "buffer %s holds only %d messages; send fewer at once", x.path, capacity)
		}
		wait, err := x.timeout()
		if err != nil {
			return err
		}
		waiting, stop := x.waiting()
		defer stop()
		var cancel func()
		ctx, cancel = context.WithTimeout(waiting, wait)
		defer cancel()
	}
	first := messages[0]
	if first.ID.IsNull() {
		first.ID = message.String(uuid.NewString())
	}
	sequences, err := x.entity.Send(ctx, messages...)
	if errors.Is(err, fault.Quota) && errors.Is(ctx.Err(), context.Canceled) {
		return context.Cause(ctx)
	} else if err != nil {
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
