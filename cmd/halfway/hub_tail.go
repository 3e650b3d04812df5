package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/wait"
)

// tailEvents is how many of each partition's last events are shown by default.
const tailEvents = 10

// errEnough ends a tail that has printed its --count.
var errEnough = errors.New("enough events")

type tailer struct {
	*app
	hub         mailbox
	group, from string
	partitions  []int
	count       int
	noFollow    bool

	mu      sync.Mutex // keeps each page together, and guards printed
	printed int
}

// cursor is where a tailer is in one partition.
type cursor struct {
	partition int
	from      string // as the node reads it
	byTime    bool   // from is a time, which may still lie ahead
	last      int64  // the last event's number when the tail began
}

func tailCommand(a *app) *cobra.Command {
	t := &tailer{app: a}
	command := &cobra.Command{
		Use:   "tail PATH",
		Short: "Print a hub's events as they come, a body a line",
		Long: `Print a hub's events as they come, a body a line; with --json, each with its place and properties.

It starts with each partition's last ten events. With --group it starts after that
group's checkpoints, or at the start, and moves them on once events are printed.`,
		Example: `  halfway hub tail telemetry --from 15m
  halfway hub tail telemetry --group archive --no-follow >> archive.log`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("count") && t.count < 1 {
				return fault.New(fault.Invalid, "--count must be at least 1; leave it out for no limit")
			}
			return a.withMailbox(args[0], func(hub mailbox) error {
				t.hub = hub
				if err := t.run(command.Context()); !errors.Is(err, errEnough) && !errors.Is(err, context.Canceled) {
					return err
				}
				return nil
			})
		},
	}
	flags := command.Flags()
	flags.StringVarP(&t.group, "group", "g", "", "resume from the checkpoints of this consumer `group`, and keep them")
	flags.StringVar(&t.from, "from", "", "start at this `position`: start, end, a sequence number, a time like 2030-01-31T08:00:00Z, or an age like 15m")
	flags.IntSliceVar(&t.partitions, "partition", nil, "read only these partitions, by `number`")
	flags.IntVarP(&t.count, "count", "n", 0, "stop after this many events")
	flags.BoolVar(&t.noFollow, "no-follow", false, "stop at the end, instead of waiting for more")
	return command
}

func (t *tailer) run(ctx context.Context) error {
	cursors, err := t.begin(ctx)
	if err != nil {
		return err
	}
	readers, ctx := errgroup.WithContext(ctx)
	for _, c := range cursors {
		readers.Go(func() error { return t.follow(ctx, c) })
	}
	return readers.Wait()
}

// start returns what --from means to the node.
func (t *tailer) start() (c cursor, _ error) {
	var age schema.Duration
	var at schema.Time
	switch _, err := strconv.ParseUint(t.from, 10, 63); {
	case err == nil || slices.Contains([]string{"", "start", "end"}, t.from):
		return cursor{from: t.from}, nil
	case age.UnmarshalText([]byte(t.from)) == nil:
		at = schema.Time(time.Now().Add(-time.Duration(age)))
	case at.UnmarshalText([]byte(t.from)) != nil:
		return c, fault.New(fault.Invalid, "--from %.40q is not usable; give start, end, a sequence number, a time like 2030-01-31T08:00:00Z or an age like 15m", t.from)
	}
	return cursor{from: time.Time(at).UTC().Format(time.RFC3339Nano), byTime: true}, nil
}

func (t *tailer) begin(ctx context.Context) (cursors []cursor, _ error) {
	start, err := t.start()
	if err != nil {
		return nil, err
	}
	partitions, err := dial.Call[[]schema.Partition](ctx, t.hub.node, http.MethodGet, t.hub.url+"/partitions", nil)
	if err != nil {
		return nil, err
	}
	for _, id := range t.partitions {
		if id < 0 || id >= len(partitions) {
			return nil, fault.New(fault.Invalid, "%s has no partition %d; choose from 0 to %d", t.hub.path, id, len(partitions)-1)
		}
	}
	resume := map[int]int64{}
	if t.group != "" {
		checkpoints, err := dial.Call[[]schema.Checkpoint](ctx, t.hub.node, http.MethodGet, t.checkpointsURL(), nil)
		if err != nil {
			return nil, err
		}
		for _, c := range checkpoints {
			resume[*c.Partition] = *c.Sequence + 1
		}
	}
	for _, p := range partitions {
		c := start
		switch c.partition, c.last = p.ID, p.Last; {
		case t.partitions != nil && !slices.Contains(t.partitions, p.ID):
			continue
		case c.from == "end":
			c.from = fmt.Sprint(p.Last + 1)
		case c.from != "":
		case t.group == "":
			c.from = fmt.Sprint(max(p.First, p.Last+1-tailEvents))
		case resume[p.ID] == 0:
			c.from = "start"
		default:
			c.from = fmt.Sprint(resume[p.ID])
		}
		cursors = append(cursors, c)
	}
	return cursors, nil
}

func (t *tailer) checkpointsURL() string { return t.hub.url + groupURL(t.group) + "/checkpoints" }

// follow prints one partition.
func (t *tailer) follow(ctx context.Context, c cursor) error {
	for {
		var events []schema.Event
		var next int64
		err := t.persist(ctx, func() (err error) {
			events, next, err = t.read(ctx, c)
			return err
		})
		if err != nil {
			return err
		}
		if wanted, err := strconv.ParseInt(c.from, 10, 64); err == nil && next-int64(len(events)) > wanted {
			t.logger().Warn("retention removed events before they were read", "partition", c.partition, "events", next-int64(len(events))-wanted)
		}
		if len(events) > 0 || !c.byTime {
			c.from, c.byTime = fmt.Sprint(next), false
		}
		printed, printErr := t.printEvents(events)
		if printed > 0 && t.group != "" {
			if err := t.checkpoint(ctx, c.partition, events[printed-1].BrokerProperties.Place); err != nil {
				return fmt.Errorf("what was just printed will be printed again: %w", err)
			}
		}
		if printErr != nil || t.noFollow && next > c.last {
			return printErr
		}
	}
}

// persist repeats a request for as long as the node is away, if the tail follows.
func (t *tailer) persist(ctx context.Context, request func() error) error {
	for warned := false; ; warned = true {
		err := request()
		if ctx.Err() != nil {
			return ctx.Err()
		} else if t.noFollow || !fault.Retryable(err) {
			return err
		} else if !warned {
			t.logger().Warn("cannot reach the hub; trying again", "error", err)
		}
		wait.Sleep(ctx, time.Second)
	}
}

func (t *tailer) read(ctx context.Context, c cursor) (events []schema.Event, next int64, _ error) {
	query := url.Values{"from": {c.from}, "count": {"1000"}, "timeout": {fmt.Sprint(longestPoll.Seconds())}}
	if t.noFollow {
		query.Set("timeout", "0")
	}
	events, header, err := fetch[schema.Event](ctx, t.hub, http.MethodGet, fmt.Sprintf("/partitions/%d/messages?%s", c.partition, query.Encode()))
	if err != nil {
		return nil, 0, err
	}
	if next, err = strconv.ParseInt(header.Get(schema.NextHeader), 10, 64); err != nil {
		return nil, 0, fault.New(fault.Unavailable, "the node's answer did not arrive whole: %w", err)
	}
	return events, next, nil
}

// printEvents returns how many it wrote whole, and errEnough with the last that is wanted.
func (t *tailer) printEvents(events []schema.Event) (printed int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; printed < len(events) && (t.count == 0 || t.printed < t.count); printed, t.printed = printed+1, t.printed+1 {
		if t.json {
			err = t.print(events[printed], nil)
		} else {
			_, err = t.printMessages([]schema.Message{events[printed].Message}, true)
		}
		if err != nil {
			return printed, err
		}
	}
	if t.count > 0 && t.printed == t.count {
		return printed, errEnough
	}
	return printed, nil
}

// checkpoint outlasts an interrupt, so that what has been printed is not printed again.
func (t *tailer) checkpoint(ctx context.Context, partition int, last schema.Place) error {
	offset, err := strconv.ParseInt(last.Offset, 10, 64)
	if err != nil {
		return err
	}
	save := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleWithin)
		defer cancel()
		checkpoints := []schema.Checkpoint{{Partition: &partition, Sequence: &last.SequenceNumber, Offset: &offset}}
		_, err = dial.Call[struct{}](ctx, t.hub.node, http.MethodPost, t.checkpointsURL(), checkpoints)
		return err
	}
	_ = t.persist(ctx, save) // err is that of the last attempt
	return err
}
