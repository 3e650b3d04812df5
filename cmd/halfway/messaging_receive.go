package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/wait"
)

const (
	longestPoll  = 50 * time.Second // under the minute at which many proxies cut a quiet request
	sessionIdle  = time.Second      // after which a receiver of any session turns to another
	settleWithin = 30 * time.Second

	// A request asks for up to usualBatch messages, or more while the answers take longTrip.
	usualBatch = 250
	longTrip   = 20 * time.Millisecond
)

type receiver struct {
	*app
	from       mailbox
	count      int
	follow     bool
	wait       time.Duration
	session    *string
	anySession bool
	deferred   int64
	settlement schema.Settlement

	received int
	prefetch int
	// completing has the outcome of the last batch's completion, which runs beside the
	// request for the next, so that a batch costs one round trip. It is nil if there is none.
	completing chan error
}

func receiveCommand(a *app) *cobra.Command {
	r := &receiver{app: a, prefetch: 1}
	var subqueue subqueueFlags
	command := &cobra.Command{
		Use:   "receive PATH",
		Short: "Print a message's body, and only then complete the message",
		Long: `Print a message's body, and only then complete the message.

One body is written exactly as it was sent. With --count or --follow, a line feed
follows each. With --json, each line is a whole message with its properties.`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if !slices.Contains([]schema.Action{schema.Complete, schema.Abandon, schema.Defer, schema.DeadLetter}, r.settlement.Action) {
				return fault.New(fault.Invalid, "--then %.40q is unknown; choose from complete, abandon, defer and dead-letter", r.settlement.Action)
			}
			if r.count < 1 {
				return fault.New(fault.Invalid, "--count must be at least 1; use --follow for no limit")
			}
			// A closed pipe is then an error, after which the messages are given back at once.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return a.withMailbox(subqueue.path(args[0]), func(from mailbox) error {
				r.from = from
				return errors.Join(r.run(command.Context()), r.awaitCompletion())
			})
		},
	}
	subqueue.register(command)
	flags := command.Flags()
	flags.IntVarP(&r.count, "count", "n", 1, "receive up to this many")
	flags.BoolVarP(&r.follow, "follow", "f", false, "go on receiving until interrupted")
	durationVar(flags, &r.wait, "wait", time.Minute, "how long to wait for a message; having received none is a failure")
	flags.Var(optionalText{&r.session}, "session", "receive from this session only, where there are sessions")
	flags.Int64Var(&r.deferred, "deferred", 0, "receive the deferred message with this sequence `number`")
	flags.StringVar((*string)(&r.settlement.Action), "then", string(schema.Complete), "what to do once it is printed: complete, abandon, defer or dead-letter")
	flags.StringVar(&r.settlement.Reason, "reason", "", "the reason, with --then dead-letter")
	command.MarkFlagsMutuallyExclusive("count", "follow", "deferred")
	return command
}

func (r *receiver) run(ctx context.Context) error {
	for deadline := time.Now().Add(r.wait); r.wantsMore(); {
		poll, before := min(max(time.Until(deadline), 0), longestPoll), r.received
		if r.follow {
			poll = longestPoll
		}
		var err error
		if r.session != nil || r.anySession {
			err = r.receiveSession(ctx, poll)
		} else if _, err = r.receive(ctx, r.from, poll); errors.Is(err, fault.NotAllowed) && r.received == 0 && r.hasSessions(ctx) {
			r.anySession = true
			continue
		}
		switch {
		case ctx.Err() != nil && r.follow:
			return nil
		case r.follow && (fault.Retryable(err) || errors.Is(err, fault.LockLost) || errors.Is(err, fault.SessionLockLost)):
			r.logger().Warn("cannot receive; trying again", "error", err)
			wait.Sleep(ctx, time.Second)
		case err != nil:
			return err
		case r.received > before:
			deadline = time.Now().Add(r.wait)
		case r.follow || time.Now().Before(deadline):
		case r.received == 0:
			return fault.New(fault.Timeout, "no message came to %s within %s; wait longer with --wait or --follow", r.from.path, r.wait)
		default:
			return nil
		}
	}
	return nil
}

func (r *receiver) hasSessions(ctx context.Context) bool {
	_, err := dial.Call[[]string](ctx, r.from.node, http.MethodGet, r.from.url+"/sessions?$top=1", nil)
	return err == nil
}

// receiveSession locks a session and receives from it until it falls idle.
func (r *receiver) receiveSession(ctx context.Context, wait time.Duration) error {
	query := url.Values{"timeout": {fmt.Sprint(wait.Seconds())}}
	if r.session != nil {
		query.Set("id", *r.session)
	} else {
		wait = min(wait, sessionIdle)
	}
	lock, err := dial.Call[schema.Session](ctx, r.from.node, http.MethodPost, r.from.url+"/sessions?"+query.Encode(), nil)
	if err != nil || lock.LockToken == "" {
		return err
	}
	session := r.from
	session.url += "/sessions/" + url.PathEscape(lock.LockToken)
	stop := keepLocked(ctx, lock.LockedUntil, func(ctx context.Context) error {
		_, err := dial.Call[schema.Session](ctx, session.node, http.MethodPost, session.url, nil)
		return err
	})
	defer func() {
		stop()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleWithin)
		defer cancel()
		_, _ = session.do(ctx, http.MethodDelete, "", nil, nil) // otherwise it expires
	}()
	for more := true; more && err == nil && r.wantsMore(); {
		more, err = r.receive(ctx, session, wait)
	}
	return err
}

// keepLocked renews a lock until stop is called. until is by the node's clock,
// which may differ from this one, so it is trusted only within bounds.
func keepLocked(ctx context.Context, until schema.Time, renew func(context.Context) error) (stop func()) {
	interval := min(max(time.Until(time.Time(until))/4, 300*time.Millisecond), 3*time.Second)
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for wait.Sleep(ctx, interval); ctx.Err() == nil && renew(ctx) == nil; {
			wait.Sleep(ctx, interval)
		}
	})
	return func() { cancel(); renewing.Wait() }
}

// receive locks some messages, prints them and settles them, and reports whether there were any.
func (r *receiver) receive(ctx context.Context, from mailbox, wait time.Duration) (bool, error) {
	count := r.prefetch
	if !r.follow {
		count = min(count, r.count-r.received)
	}
	address := fmt.Sprintf("/messages/head?timeout=%g&count=%d", wait.Seconds(), count)
	if r.deferred != 0 {
		address = "/messages/" + strconv.FormatInt(r.deferred, 10) + "?count=1"
	}
	asked := time.Now()
	messages, _, err := fetch[schema.Message](ctx, from, http.MethodPost, address)
	fetching := time.Since(asked)
	incomplete := r.awaitCompletion()
	if len(messages) == 0 {
		return false, cmp.Or(incomplete, err)
	}
	tokens := make([]string, len(messages))
	for i := range messages {
		tokens[i], messages[i].BrokerProperties.LockToken = messages[i].BrokerProperties.LockToken, ""
	}
	settle := func(ctx context.Context, how schema.Settlement, tokens []string) (err error) {
		if how.LockTokens = tokens; len(tokens) > 0 {
			_, err = dial.Call[struct{}](ctx, from.node, http.MethodPost, from.url+"/messages/settle", how)
		}
		return err
	}
	printed, stopped := 0, incomplete
	if incomplete == nil {
		began := time.Now()
		stop := keepLocked(ctx, messages[0].BrokerProperties.LockedUntil, func(ctx context.Context) error {
			return settle(ctx, schema.Settlement{Action: schema.Renew}, tokens)
		})
		printed, stopped = r.printMessages(messages, r.follow || r.count > 1)
		stop()
		r.prefetch = nextPrefetch(len(messages), r.prefetch, fetching, time.Since(began))
	}
	finish := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleWithin)
		defer cancel()
		if err := settle(ctx, r.settlement, tokens[:printed]); err != nil {
			return fmt.Errorf("what was just printed may be delivered again: %w", err)
		}
		_ = settle(ctx, schema.Settlement{Action: schema.Release}, tokens[printed:]) // otherwise their locks expire
		return stopped
	}
	if r.received += printed; stopped != nil || r.settlement.Action != schema.Complete || !r.wantsMore() {
		return true, finish()
	}
	outcome := make(chan error, 1)
	r.completing = outcome
	go func() { outcome <- finish() }()
	return true, nil
}

func (r *receiver) wantsMore() bool { return r.follow || r.received < r.count }

func (r *receiver) awaitCompletion() (err error) {
	if r.completing != nil {
		err, r.completing = <-r.completing, nil
	}
	return err
}

// nextPrefetch spares round trips, without letting a slow reader keep messages from other receivers.
func nextPrefetch(got, prefetch int, fetching, printing time.Duration) int {
	switch {
	case printing > time.Second:
		return 1
	case fetching >= max(longTrip, printing):
		return min(max(4*got, min(prefetch, usualBatch)), schema.MaxReceiveCount)
	default:
		return min(2*prefetch, usualBatch)
	}
}

// printMessages returns how many messages were written whole. A terminal is
// shown control characters instead of being sent them.
func (a *app) printMessages(messages []schema.Message, separated bool) (printed int, err error) {
	terminal := isTerminal(a.stdout)
	for i, m := range messages {
		switch body := m.Bytes(); {
		case a.json:
			err = a.print(m, nil)
		case terminal:
			for line := range strings.SplitSeq(strings.TrimSuffix(string(body), "\n"), "\n") {
				_, err = fmt.Fprintln(a.stdout, printable(line))
			}
		case separated:
			_, err = a.stdout.Write(append(body, '\n'))
		default:
			_, err = a.stdout.Write(body)
		}
		if err != nil {
			return i, err
		}
	}
	return len(messages), nil
}
