package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/testbed"
)

// CommandKinds is AMQPKinds from the command line, and a hub besides.
func (Suites) CommandKinds(b *Bench) {
	measureSettings(b, "Kinds of entity from the command line",
		"`send --lines` runs beside one `receive --count` for each subscription, or `hub tail`. With sessions, each has a `send` and a `receive`."+kindsMethod,
		append(kindsFigures(), Figure{Key: "hub", Name: "Event hub", Unit: "messages/s"}),
		func(name string, node *testbed.Node, secure bool) Contender {
			user := node.Operator.With("HALFWAY_CONNECTION_STRING=" + connectionString(node, secure))
			return Contender{name, func() (sample Sample, err error) {
				sample = Sample{}
				for _, c := range kindsCases() {
					if sample[c.key], err = commandCycle(b, amqpVia(b, node), user, c); err != nil {
						return sample, fmt.Errorf("%s: %w", c.name, err)
					}
				}
				node.Operator.Run("hub", "create", "h")
				defer node.Operator.Run("hub", "delete", "h", "--yes")
				sample["hub"], err = passLines(user, amqpBodySize, [][]string{{"send", "h"}}, [][]string{{"hub", "tail", "h", "--from", "start"}})
				return sample, err
			}}
		})
}

func commandCycle(b *Bench, h amqpHalfway, user testbed.Client, c amqpCase) (rate float64, err error) {
	name, remove, err := c.create(b, h)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	var senders, receivers [][]string
	for reader := range c.readers {
		var session []string
		if c.sessions {
			session = []string{"--session", strconv.Itoa(reader)}
		}
		if reader == 0 || c.sessions {
			senders = append(senders, append([]string{"send", name}, session...))
		}
		receivers = append(receivers, append([]string{"receive", h.source(name, reader, c)}, session...))
	}
	return passLines(user, c.bodySize(), senders, receivers)
}

// passLines runs all the commands at once, and returns the messages sent a second. The
// receivers print about 30 MB or 30,000 lines between them.
func passLines(user testbed.Client, size int, senders, receivers [][]string) (float64, error) {
	count := 30_000_000 / max(size, 1000) / len(receivers)
	lines := strings.Repeat(randomText(size)+"\n", count)
	var group errgroup.Group
	began := time.Now()
	for _, args := range senders {
		group.Go(user.WithInput(lines).Command(append(args, "--lines")...).Run)
	}
	for _, args := range receivers {
		group.Go(func() error {
			output, err := user.Command(append(args, "--count", strconv.Itoa(count))...).Output()
			if err == nil && !bytes.Equal(output, []byte(lines)) {
				err = fmt.Errorf("halfway %s printed %d bytes that are not the %d sent", args[0], len(output), len(lines))
			}
			return err
		})
	}
	err := group.Wait()
	return float64(count*len(senders)) / time.Since(began).Seconds(), err
}

// randomText does not compress to much less.
func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}
