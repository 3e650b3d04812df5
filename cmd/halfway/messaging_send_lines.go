package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/strictjson"
)

// One request of a bulk send holds about this much, or else a single message. Each
// takes a round trip, and in base64 this still fits the node's limit.
const (
	sendBatchCount = schema.MaxBatchCount
	sendBatchBytes = schema.MaxBatchBytes * 5 / 8
)

// eachBatch calls send with the lines of input, as they come.
func (s *sender) eachBatch(ctx context.Context, input io.Reader, send func([]schema.Message) error) error {
	// The inner reader shows whether more input is at hand, so that a slow writer's lines are not held back.
	raw := bufio.NewReaderSize(input, sendBatchBytes)
	lines := lineReader{raw: raw, text: bufio.NewReader(transform.NewReader(raw, unicode.BOMOverride(transform.Nop)))}
	for {
		batch, readErr := interruptibly(ctx, func() ([]schema.Message, error) { return s.readBatch(&lines) })
		if err := send(batch); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

type lineReader struct {
	raw, text *bufio.Reader
	number    int
}

func (r *lineReader) atHand() bool { return r.raw.Buffered()+r.text.Buffered() > 0 }

func (r *lineReader) next() (line []byte, err error) {
	r.number++
	for more := true; more; {
		var part []byte
		if part, more, err = r.text.ReadLine(); err != nil && (line == nil || !errors.Is(err, io.EOF)) {
			return nil, err
		}
		if line = append(line, part...); len(line) > 2*schema.MaxMessageSize {
			return nil, fault.New(fault.TooLarge, "line %d is longer than any message; check the input", r.number)
		}
	}
	return line, nil
}

// readBatch returns the messages at hand, and with them what ended the input.
func (s *sender) readBatch(lines *lineReader) (batch []schema.Message, err error) {
	for size := 0; len(batch) == 0 || lines.atHand() && len(batch) < sendBatchCount && size < sendBatchBytes; {
		line, err := lines.next()
		if err != nil {
			return batch, err
		}
		m := s.flags.message()
		if s.lines {
			m.SetBody(line)
		} else if len(bytes.TrimSpace(line)) == 0 {
			continue
		} else if m, err = overlay(m, line); err != nil {
			return batch, fault.New(fault.Invalid, "line %d is not a message as receive --json prints it: %w", lines.number, err)
		}
		batch, size = append(batch, m), size+len(line)
	}
	return batch, nil
}

// overlay returns the message in line, with defaults for the properties that it lacks.
func overlay(defaults schema.Message, line []byte) (m schema.Message, err error) {
	// Through JSON, so that the two share no pointer.
	base, _ := json.Marshal(defaults)
	_ = json.Unmarshal(base, &m)
	err = strictjson.Decode(bytes.NewReader(line), &m)
	return m, err
}

// postAll sends messages in order. A batch is stored whole or not at all, so one
// that is refused for its size can go again in smaller parts.
func (s *sender) postAll(ctx context.Context, to mailbox, messages []schema.Message, sent *progress) (err error) {
	for len(messages) > 0 {
		batch := messages[:min(len(messages), s.batchCount)]
		if len(batch) == 1 {
			_, err = s.postOne(ctx, to, batch[0], batch[0].Bytes())
		} else {
			body, _ := json.Marshal(batch) // its types cannot fail
			_, err = s.post(ctx, to, http.Header{"Content-Type": {schema.BatchType}}, body)
		}
		switch {
		case err == nil:
			messages = messages[len(batch):]
			sent.add(len(batch))
		case errors.Is(err, fault.TooLarge) && len(batch) > 1:
			s.batchCount = len(batch) / 2
		default:
			return err
		}
	}
	return nil
}
