package schema

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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
	// A misspelt Body would otherwise be lost in silence.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(bytes.TrimPrefix(body, []byte("\uFEFF"))), asEncodingJSON(), json.RejectUnknownMembers(true))
	if first, _ := decoder.ReadToken(); first.Kind() != '[' {
		return nil, fault.New(fault.Invalid, `a batch is a JSON array, such as [{"Body": "hello"}]`)
	}
	for next := decoder.PeekKind(); next != ']' && next != 0; next = decoder.PeekKind() {
		if len(messages) == MaxBatchCount {
			return nil, fault.New(fault.TooLarge, "the batch has more than %d messages; send fewer at once", MaxBatchCount)
		}
		var given Message
		var m *message.Message
		if err = json.UnmarshalDecode(decoder, &given); err == nil {
			m, err = given.Message()
		}
		if messages = append(messages, m); err != nil {
			return nil, fault.New(fault.Invalid, "message %d of the batch is not usable: %w", len(messages), err)
		}
	}
	_, unclosed := decoder.ReadToken()
	if _, err := decoder.ReadToken(); unclosed != nil || !errors.Is(err, io.EOF) || len(messages) == 0 {
		return nil, fault.New(fault.Invalid, "the batch is empty, cut short or followed by more text; send one JSON array of messages")
	}
	return messages, nil
}
