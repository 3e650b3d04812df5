package schema

import (
	"bytes"
	"encoding/json"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// Limits of a batch that is sent.
const (
	MaxBatchBytes = 4 << 20
	MaxBatchCount = 5000
)

// ParseBatch reads a body of BatchType, which holds at least one message.
func ParseBatch(body []byte) (messages []*message.Message, err error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields() // a misspelt Body would otherwise be lost in silence
	if first, _ := decoder.Token(); first != json.Delim('[') {
		return nil, fault.New(fault.Invalid, `a batch is a JSON array, such as [{"Body": "hello"}]`)
	}
	for decoder.More() {
		if len(messages) == MaxBatchCount {
			return nil, fault.New(fault.TooLarge, "the batch has more than %d messages; send fewer at once", MaxBatchCount)
		}
		var given Message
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
