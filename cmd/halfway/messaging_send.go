package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

// One request of a bulk send holds at most this much, or else a single message.
const (
	sendBatchCount = 1000
	sendBatchBytes = 1 << 20
)

// messageFlags describe a message's properties on the command line.
type messageFlags struct {
	system     schema.BrokerProperties
	user       schema.Properties
	ttl, delay time.Duration
}

func (f *messageFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.VarP(propertyFlag{&f.user}, "property", "p", "a user property: a number, true, false or text; NAME:string=5 fixes the type (repeatable)")
	flags.Var(optionalText{&f.system.MessageID}, "id", "the message's id, by which duplicates are detected")
	flags.Var(optionalText{&f.system.SessionID}, "session", "the session that it belongs to")
	flags.Var(optionalText{&f.system.Label}, "label", "its label, which AMQP calls the subject")
	flags.Var(optionalText{&f.system.CorrelationID}, "correlation-id", "the id of the message that it answers")
	flags.Var(optionalText{&f.system.To}, "to", "whom it is meant for")
	flags.Var(optionalText{&f.system.ReplyTo}, "reply-to", "where an answer should go")
	flags.Var(optionalText{&f.system.ReplyToSessionID}, "reply-to-session", "the session that an answer should have")
	flags.Var(optionalText{&f.system.PartitionKey}, "partition-key", "its partition key")
	flags.Var(optionalText{&f.system.ContentType}, "content-type", "the media type of its body")
	durationVar(flags, &f.ttl, "ttl", 0, "how long it lives")
	durationVar(flags, &f.delay, "delay", 0, "keep it from receivers for this long")
	flags.Func("at", "keep it from receivers until this `time`, as in 2030-01-31T08:00:00Z", func(text string) error {
		return f.system.ScheduledAt.UnmarshalText([]byte(text))
	})
	command.MarkFlagsMutuallyExclusive("delay", "at")
}

func (f *messageFlags) message() schema.Message {
	m := schema.Message{BrokerProperties: f.system, UserProperties: f.user}
	if m.BrokerProperties.TimeToLive = f.ttl.Seconds(); f.delay > 0 {
		// The time travels in whole seconds, and must not come early.
		m.BrokerProperties.ScheduledAt = schema.Time(time.Now().Add(f.delay + time.Second - 1).Truncate(time.Second))
	}
	return m
}

type sender struct {
	*app
	flags            messageFlags
	links            clientFlags // for one-way endpoints
	lines, jsonLines bool
	wait             time.Duration
	batchCount       int
}

func sendCommand(a *app) *cobra.Command {
	s := &sender{app: a, batchCount: sendBatchCount}
	command := &cobra.Command{
		Use:   "send PATH [BODY]",
		Short: "Send a message, from standard input if there is no BODY",
		Example: `  halfway send orders '{"item": 7}' -p colour=red --ttl 1h
  halfway send logs --lines < app.log`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			input := a.stdin
			if len(args) == 2 {
				input = bytes.NewReader([]byte(args[1]))
			} else if isTerminal(a.stdin) {
				fmt.Fprintln(a.stderr, "Reading standard input; end it with Ctrl-D.")
			}
			return a.withMailbox(args[0], func(to mailbox) error {
				input := bufio.NewReader(input)
				if handled, err := s.tryOneWay(command.Context(), to, input); handled {
					return err
				}
				if !s.lines && !s.jsonLines {
					return s.sendOne(command.Context(), to, input)
				}
				sent := a.progress("Sent")
				return sent.finish(s.eachBatch(command.Context(), input, func(batch []schema.Message) error {
					return s.postAll(command.Context(), to, batch, sent)
				}))
			})
		},
	}
	s.flags.register(command)
	s.links.addForSend(command.Flags())
	command.Flags().BoolVar(&s.lines, "lines", false, "send each line as a message")
	command.Flags().BoolVar(&s.jsonLines, "json-lines", false, "send each line as a message in the form that receive --json prints")
	durationVar(command.Flags(), &s.wait, "wait", time.Minute, "how long to wait for room in a full buffer")
	command.MarkFlagsMutuallyExclusive("lines", "json-lines")
	command.MarkFlagsMutuallyExclusive("lines", "id")
	command.MarkFlagsMutuallyExclusive("json-lines", "id")
	return command
}

// post sends one request, and returns what the node says of its first message.
func (s *sender) post(ctx context.Context, to mailbox, header http.Header, body []byte) (sent schema.BrokerProperties, err error) {
	answer, err := to.do(ctx, http.MethodPost, fmt.Sprintf("/messages?timeout=%g", s.wait.Seconds()), header, bytes.NewReader(body))
	if err != nil {
		return sent, err
	}
	_ = json.Unmarshal([]byte(answer.Get(schema.BrokerPropertiesHeader)), &sent) // an endpoint's answer has none
	return sent, nil
}

func (s *sender) postOne(ctx context.Context, to mailbox, m schema.Message, body []byte) (schema.BrokerProperties, error) {
	header := http.Header{}
	schema.WriteJSONHeaders(header, m.BrokerProperties, m.UserProperties)
	if contentType := m.BrokerProperties.ContentType; contentType != nil && !schema.IsBatch(*contentType) {
		header.Set("Content-Type", *contentType)
	}
	return s.post(ctx, to, header, body)
}

func (s *sender) sendOne(ctx context.Context, to mailbox, input io.Reader) error {
	body, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(input, schema.MaxMessageSize+1)) })
	if err != nil {
		return err
	}
	if len(body) > schema.MaxMessageSize {
		return fault.New(fault.TooLarge, "the body is larger than %s, which no entity takes; split it", schema.Size(schema.MaxMessageSize))
	}
	sent, err := s.postOne(ctx, to, s.flags.message(), body)
	if err != nil {
		return err
	}
	return s.print(sent, func(w io.Writer) {
		if !s.flags.message().BrokerProperties.ScheduledAt.IsZero() {
			fmt.Fprintf(w, "Scheduled as number %d.\n", sent.SequenceNumber)
		}
	})
}

// interruptibly lets a signal end a read of standard input, which nothing can
// cancel: the read is left to end with the process.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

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
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	return m, decoder.Decode(&m)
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
