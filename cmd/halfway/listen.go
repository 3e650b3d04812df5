package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/status"
	listener "example.com/halfway/listener-agent"
)

func listenCommand(a *app) *cobra.Command {
	var flags listenerFlags
	var multicast bool
	command := &cobra.Command{
		Use:   "listen PATH",
		Short: "Print one-way messages, a line each",
		Long: "Print the messages that `halfway send PATH` and POST /PATH/messages bring, a line each. Nothing is stored: " +
			"a message reaches one listener, or with --multicast all that are present. --json prints any body exactly.",
		Example: "  halfway listen alerts --multicast\n  halfway send alerts 'disk full'",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return listen(command.Context(), a, &flags, multicast, args[0])
		},
	}
	flags.add(command.Flags())
	command.Flags().BoolVar(&multicast, "multicast", false, "join the listeners that each get every message")
	return command
}

func listen(ctx context.Context, a *app, flags *listenerFlags, multicast bool, path string) error {
	options, err := flags.options(a)
	if err != nil {
		return err
	}
	c, err := a.credentials()
	if err != nil {
		return err
	}
	register := listener.OneWay
	if multicast {
		register = listener.Multicast
	}
	started := a.publishStart(status.Listen, path, "")
	receiver, err := register(ctx, c, path, options...)
	started()
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer a.publishListener(status.Listen, path, "", receiver.Endpoint)()
	if a.json {
		_ = a.print(event{Event: "ready", Address: path, Path: path, Fingerprint: receiver.Fingerprint()}, nil)
	} else {
		fmt.Fprintf(a.stderr, "Listening at %s\n", printable(path))
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	printed := make(chan error, 1)
	go func() {
		defer stop()
		printed <- printMessages(a, receiver)
	}()
	var unprinted error
	err = flags.await(ctx, receiver, func(draining context.Context) {
		receiver.Shutdown(draining)
		select {
		case unprinted = <-printed:
		case <-draining.Done(): // nothing can cancel a write to a full pipe, so it ends with the process
		}
	})
	return cmp.Or(err, unprinted)
}

type messageEvent struct {
	Event      string  `json:"event"`
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"bodyBase64,omitempty"`
	Key        string  `json:"key,omitempty"`
	Count      int     `json:"count,omitempty"`
}

// printMessages goes on until the receiver is done, or standard output fails.
func printMessages(a *app, receiver *listener.Receiver) error {
	const bufferSize = 64 << 10
	out, log := bufio.NewWriterSize(a.stdout, bufferSize), a.logger()
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	oneLine := strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace
	if isTerminal(a.stdout) {
		oneLine = printable
	}
	for {
		batch, done := receiver.ReceiveBatch(context.Background())
		if done != nil {
			return nil
		}
		// Flush reports any failure of these writes.
		for _, m := range batch {
			if m.Dropped > 0 {
				if log.Warn("messages were dropped, because this listener was too slow", "count", m.Dropped, "key", m.Key); a.json {
					_ = encoder.Encode(messageEvent{Event: "dropped", Key: m.Key, Count: m.Dropped})
				}
			}
			switch {
			case !a.json:
				_, _ = out.WriteString(oneLine(string(bytes.TrimSuffix(bytes.TrimSuffix(m.Body, []byte("\n")), []byte("\r")))))
				_ = out.WriteByte('\n')
			case utf8.Valid(m.Body):
				_ = encoder.Encode(messageEvent{Event: "message", Body: new(string(m.Body)), Key: m.Key})
			default:
				_ = encoder.Encode(messageEvent{Event: "message", BodyBase64: m.Body, Key: m.Key})
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
}
