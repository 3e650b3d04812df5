package main

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/spf13/pflag"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/wire"
)

// addForSend adds those flags that matter to a short-lived sender.
func (f *clientFlags) addForSend(flags *pflag.FlagSet) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.add(all)
	for _, name := range []string{"no-direct", "transport", "pin"} {
		all.Lookup(name).Usage = "to a one-way endpoint, " + all.Lookup(name).Usage
		flags.AddFlag(all.Lookup(name))
	}
}

// tryOneWay sends if the name is a one-way or multicast endpoint. What fails before
// that is known is left for the ordinary send to report.
func (s *sender) tryOneWay(ctx context.Context, to mailbox, input *bufio.Reader) (handled bool, err error) {
	// The listener may come while the first line is awaited.
	if _, _ = interruptibly(ctx, func() ([]byte, error) { return input.Peek(1) }); ctx.Err() != nil {
		return true, context.Cause(ctx)
	}
	kind, err := dial.Call[wire.Kind](ctx, to.node, http.MethodGet, "/$api/kind"+to.url, nil)
	switch {
	case kind == wire.KindOneWay || kind == wire.KindMulticast:
		return true, s.sendOneWay(ctx, to.path, kind, input)
	case len(s.links.pins) > 0:
		return true, cmp.Or(err, fault.New(fault.NoListener, "/%s has no one-way listener to pin, so nothing was sent; start it, or leave out --pin", to.path))
	}
	return false, nil
}

// sendOneWay sends over links, so that the node cannot read the messages.
func (s *sender) sendOneWay(ctx context.Context, path string, kind wire.Kind, input io.Reader) error {
	if !reflect.DeepEqual(s.flags.message(), schema.Message{}) {
		return fault.New(fault.Invalid, "/%s is a %s endpoint, whose messages are only a body; leave out the properties", path, kind)
	}
	c, err := s.links.client(s.app)
	if err != nil {
		return err
	}
	defer func() {
		// What has not been confirmed by now is for a listener that has stopped.
		const farewell = 500 * time.Millisecond
		ctx, cancel := context.WithTimeout(ctx, farewell)
		defer cancel()
		c.Shutdown(ctx)
	}()
	to, err := c.Sender(ctx, path)
	if err != nil {
		return err
	}
	finish := func(err error) error {
		to.Close(ctx)
		switch dropped := to.Dropped(); {
		case err != nil || dropped == 0:
		case kind == wire.KindOneWay:
			err = fault.New(fault.Unavailable, "%s may be lost, because the listener was too slow or left; use a queue if none may be", plural(dropped, "message"))
		default:
			s.logger().Warn("listeners that were too slow or left may have missed messages", "dropped", dropped)
		}
		return err
	}
	if s.lines || s.jsonLines {
		sent := s.progress("Sent")
		return sent.finish(finish(s.eachBatch(ctx, input, func(batch []schema.Message) error {
			bodies := make([][]byte, len(batch))
			for i := range batch {
				bodies[i] = batch[i].Bytes()
			}
			err := to.Send(ctx, bodies...)
			if err == nil {
				sent.add(len(batch))
			}
			return err
		})))
	}
	body, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(input, client.MaxMessage+1)) })
	if err == nil {
		err = to.Send(ctx, body)
	}
	if err := finish(err); err != nil {
		return err
	}
	return s.print(schema.BrokerProperties{}, func(io.Writer) {})
}
