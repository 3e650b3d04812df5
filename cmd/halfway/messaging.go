package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/names"
)

func messagingCommands(a *app) []*cobra.Command {
	return []*cobra.Command{
		entityCommand(a, schema.Queue, "Manage queues, in which each message goes to one receiver"),
		entityCommand(a, schema.Topic, "Manage topics, which copy messages to their subscriptions"),
		entityCommand(a, schema.Subscription, "Manage a topic's subscriptions"),
		ruleCommand(a),
		hubCommand(a),
		entityCommand(a, schema.Buffer, "Manage message buffers: small queues in memory that lapse when not polled"),
		sendCommand(a), receiveCommand(a), peekCommand(a), cancelCommand(a), purgeCommand(a), resubmitCommand(a),
		applyCommand(a), exportCommand(a),
	}
}

// entityURL returns an entity's path for a URL. It may end in a dead-letter queue.
func entityURL(path string) (string, error) {
	entity, reserved, found := strings.Cut(path, "/$")
	parsed, err := names.Parse(entity)
	if found {
		return parsed.Escaped() + (&url.URL{Path: "/$" + strings.TrimSuffix(reserved, "/")}).EscapedPath(), err
	}
	return parsed.Escaped(), err
}

// subqueueFlags choose an entity's dead letters in place of its messages.
type subqueueFlags struct{ deadLetter, transfer bool }

func (f *subqueueFlags) register(command *cobra.Command) {
	command.Flags().BoolVar(&f.deadLetter, "dead-letter", false, "use the dead letters")
	command.Flags().BoolVar(&f.transfer, "transfer-dead-letter", false, "use the messages that could not be forwarded")
	command.MarkFlagsMutuallyExclusive("dead-letter", "transfer-dead-letter")
}

func (f *subqueueFlags) path(entity string) string {
	switch entity = strings.Trim(entity, "/"); {
	case f.deadLetter:
		return entity + "/$DeadLetterQueue"
	case f.transfer:
		return entity + "/$Transfer/$DeadLetterQueue"
	default:
		return entity
	}
}

// mailbox is the way to one entity's messages.
type mailbox struct {
	node *dial.Node
	path string // as the user wrote it
	url  string // escaped
}

// withMailbox runs use with the entity at path.
func (a *app) withMailbox(path string, use func(mailbox) error) error {
	escaped, err := entityURL(path)
	if err != nil {
		return err
	}
	node, err := a.node()
	if err != nil {
		return err
	}
	defer node.Close()
	return use(mailbox{node, path, strings.TrimSuffix(escaped, "/")})
}

// do makes a request beneath the entity, for an answer that has only headers.
func (m mailbox) do(ctx context.Context, method, beneath string, header http.Header, body io.Reader) (http.Header, error) {
	return m.exchange(ctx, method, beneath, header, body, func(io.Reader) error { return nil })
}

// fetch asks for the messages or events beneath an entity.
func fetch[T schema.Message | schema.Event](ctx context.Context, m mailbox, method, beneath string) (all []T, header http.Header, err error) {
	header, err = m.exchange(ctx, method, beneath, nil, nil, func(answer io.Reader) (err error) {
		if all, err = schema.ReadArray[T](answer); err != nil {
			return fault.New(fault.Unavailable, "the node's answer did not arrive whole: %w", err)
		}
		return nil
	})
	return all, header, err
}

// exchange calls read with the body of an answer that is a success and has one.
func (m mailbox) exchange(ctx context.Context, method, beneath string, header http.Header, body io.Reader, read func(io.Reader) error) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, m.node.Origin()+m.url+beneath, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Accept", "application/json")
	response, err := m.node.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := dial.ResponseError(response); err != nil || response.StatusCode == http.StatusNoContent {
		return response.Header, err
	}
	return response.Header, read(response.Body)
}

// progress counts the messages of a bulk send, a purge or a resubmission.
type progress struct {
	*meter
	verb  string
	count int
}

func (a *app) progress(verb string) *progress { return &progress{meter: a.meter(), verb: verb} }

func (p *progress) add(count int) {
	p.count += count
	p.show(func() string { return p.verb + " " + plural(p.count, "message") + " so far" })
}

// finish prints the total, or adds it to err so that the user knows where things stand.
func (p *progress) finish(err error) error {
	p.clear()
	switch {
	case err == nil:
		return p.app.printLine(schema.Moved{Messages: p.count}, "%s %s.", p.verb, plural(p.count, "message"))
	case p.count > 0:
		return fmt.Errorf("%s %s, then: %w", strings.ToLower(p.verb), plural(p.count, "message"), err)
	default:
		return err
	}
}

func plural[N int | int64](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
