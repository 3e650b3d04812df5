package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/registry"
)

func peekCommand(a *app) *cobra.Command {
	var subqueue subqueueFlags
	var count int
	var from int64
	var session *string
	command := &cobra.Command{
		Use:   "peek PATH",
		Short: "Show messages without locking or removing them",
		Long:  "Show messages without locking or removing them: a table on a terminal, and otherwise their bodies, a line each.",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			query := url.Values{}
			if session != nil {
				query.Set("session", *session)
			}
			return a.withMailbox(subqueue.path(args[0]), func(m mailbox) error {
				for first := true; count > 0; first = false {
					query.Set("from", strconv.FormatInt(from, 10))
					query.Set("count", strconv.Itoa(min(count, schema.MaxPeekCount)))
					page, _, err := fetch[schema.Message](command.Context(), m, http.MethodGet, "/messages?"+query.Encode())
					if len(page) == 0 {
						if err == nil && first && !a.json {
							fmt.Fprintln(a.stderr, "There are no messages."+whereTopicsKeepThem(command.Context(), a, args[0]))
						}
						return err
					}
					if err := a.printPeeked(page); err != nil {
						return err
					}
					count, from = count-len(page), page[len(page)-1].BrokerProperties.SequenceNumber+1
				}
				return nil
			})
		},
	}
	subqueue.register(command)
	command.Flags().IntVarP(&count, "count", "n", 10, "show up to this many")
	command.Flags().Int64Var(&from, "from", 0, "start at this sequence `number`")
	command.Flags().Var(optionalText{&session}, "session", "show this session only")
	return command
}

// whereTopicsKeepThem is "" unless path is a topic.
func whereTopicsKeepThem(ctx context.Context, a *app, path string) string {
	escaped, _ := entityURL(path) // it has just been used
	if page, err := call[registry.Page](ctx, a, http.MethodGet, "/$api/names"+escaped+"?limit=1", nil); err != nil || string(page.Kind) != string(schema.Topic) {
		return ""
	}
	return " A topic keeps only scheduled ones; the rest are in " + printable(path) + "/subscriptions/NAME."
}

func (a *app) printPeeked(messages []schema.Message) error {
	if a.json || !isTerminal(a.stdout) {
		_, err := a.printMessages(messages, true)
		return err
	}
	return a.print(nil, func(w io.Writer) {
		fmt.Fprintln(w, "NUMBER\tENQUEUED\tSTATE\tDELIVERED\tBODY")
		for _, m := range messages {
			system := m.BrokerProperties
			if reason, dead := message.Properties(m.UserProperties).Get(message.DeadLetterReason); dead {
				system.State = reason.String()
			}
			fmt.Fprintf(w, "%d\t%s\t%s\t%d\t%s\n", system.SequenceNumber, showTime(time.Time(system.EnqueuedAt), ""),
				printable(system.State), system.DeliveryCount-1, printable(fmt.Sprintf("%.80s", m.Bytes())))
		}
	})
}

func cancelCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel PATH NUMBER",
		Short: "Withdraw a scheduled message, by the number that send printed",
		Args:  cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			number, err := strconv.ParseInt(args[1], 10, 64)
			if err != nil {
				return fault.New(fault.Invalid, "%.40q is not a sequence number; find it with: halfway peek", args[1])
			}
			return a.withMailbox(args[0], func(m mailbox) error {
				if _, err := m.do(command.Context(), http.MethodDelete, fmt.Sprintf("/messages/scheduled/%d", number), nil, nil); err != nil {
					return err
				}
				return a.printLine(map[string]int64{"cancelled": number}, "Cancelled message %d.", number)
			})
		},
	}
}

func purgeCommand(a *app) *cobra.Command {
	var subqueue subqueueFlags
	var yes bool
	command := &cobra.Command{
		Use:   "purge PATH",
		Short: "Delete the messages of a queue, a subscription, a buffer or all of a topic's subscriptions",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withMailbox(subqueue.path(args[0]), func(m mailbox) error {
				if err := a.confirm(yes, fmt.Sprintf("Delete all messages in %s?", m.path)); err != nil {
					return err
				}
				return m.moveAll(command.Context(), "/messages/purge", a.progress("Purged"))
			})
		},
	}
	subqueue.register(command)
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}

func resubmitCommand(a *app) *cobra.Command {
	var subqueue subqueueFlags
	command := &cobra.Command{
		Use:   "resubmit PATH",
		Short: "Send the dead letters of a queue or a subscription round again",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withMailbox(subqueue.path(args[0]), func(m mailbox) error {
				return m.moveAll(command.Context(), "/messages/resubmit", a.progress("Resubmitted"))
			})
		},
	}
	subqueue.register(command)
	command.Flags().BoolP("yes", "y", false, "accepted for symmetry with purge; nothing is destroyed")
	_ = command.Flags().MarkHidden("yes")
	return command
}

// moveAll repeats a purge or a resubmission in steps, each of which the node
// limits to the messages that were there before the first.
func (m mailbox) moveAll(ctx context.Context, beneath string, moved *progress) error {
	const step = 20_000
	query := url.Values{"count": {strconv.Itoa(step)}}
	for {
		result, err := dial.Call[schema.Moved](ctx, m.node, http.MethodPost, m.url+beneath+"?"+query.Encode(), nil)
		if moved.add(result.Messages); err != nil || result.Messages < step {
			return moved.finish(err)
		}
		query.Set("before", result.Before.Format(time.RFC3339Nano))
	}
}
