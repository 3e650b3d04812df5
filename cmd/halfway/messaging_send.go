package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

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
