package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/test/tools/procstat"
)

const (
	amqpBodySize    = 1024
	amqpWindow      = 1000 // messages unconfirmed, and in the cases with receivers not yet received
	amqpWindowBytes = 8 << 20
	amqpBatchSize   = 100

	amqpRabbit = "RabbitMQ"
)

// amqpBroker is a running broker that syncs before it acknowledges.
type amqpBroker interface {
	pids() []int
	// create makes a queue, or for several readers what gives each of them a copy.
	create(ctx context.Context, name string, c amqpCase) error
	remove(ctx context.Context, name string, c amqpCase) error
	// Each sender and receiver has a connection of its own, which ends with ctx.
	sender(ctx context.Context, name string, c amqpCase) (amqpSender, error)
	receiver(ctx context.Context, name string, reader int, c amqpCase) (completeNext func() error, err error)
}

type amqpSender interface {
	send(body []byte) (awaitConfirmation func() error, err error)
	// sendBatch sends amqpBatchSize messages, all or none, and waits.
	sendBatch(body []byte) error
}

// amqpCase is one load. With no readers it counts confirmed sends, else completed messages.
type amqpCase struct {
	key, name          string
	senders, readers   int
	pipelined, batched bool
	bytes              int     // in a body, if not amqpBodySize
	sessions, buffer   bool    // Halfway's alone. With sessions, each reader has one.
	far                bool    // it runs for longer, to span many round trips
	rate, cpu          float64 // targets against RabbitMQ
}

func (c amqpCase) bodySize() int { return cmp.Or(c.bytes, amqpBodySize) }

func (c amqpCase) window() int { return min(amqpWindow, amqpWindowBytes/c.bodySize()) }

// copies is how many times each message is counted.
func (c amqpCase) copies() int {
	if c.sessions {
		return 1
	}
	return max(c.readers, 1)
}

// amqpContender gives each case's rate by its key, and its cost by that and "-cpu".
func amqpContender(b *Bench, name string, broker amqpBroker, cases []amqpCase) Contender {
	return Contender{name, func() (sample Sample, err error) {
		sample = Sample{}
		for _, c := range cases {
			if c.batched && name == amqpRabbit {
				c.batched, c.pipelined, c.senders = false, true, 1
			}
			if sample[c.key], sample[c.key+"-cpu"], err = c.run(b, broker); err != nil {
				return sample, fmt.Errorf("%s: %w", c.name, err)
			}
		}
		return sample, nil
	}}
}

func amqpFigures(cases []amqpCase) (rates, costs []Figure) {
	target := func(ratio float64) map[string]float64 {
		if ratio == 0 {
			return nil
		}
		return map[string]float64{amqpRabbit: ratio}
	}
	for _, c := range cases {
		rates = append(rates, Figure{Key: c.key, Name: c.name, Unit: "messages/s", Targets: target(c.rate)})
		costs = append(costs, Figure{Key: c.key + "-cpu", Name: c.name, Unit: "µs", LowerIsBetter: true, Targets: target(c.cpu)})
	}
	return rates, costs
}

// AMQP measures the broker through a stock AMQP client.
func (Suites) AMQP(b *Bench) {
	cases := []amqpCase{
		{key: "lone", name: "One sender that awaits each confirmation", senders: 1, rate: 1},
		{key: "many", name: "64 such senders", senders: 64, rate: 2, cpu: 2},
		{key: "pipelined", name: "One sender, pipelined", senders: 1, pipelined: true, cpu: 2},
		{key: "batch", name: "8 senders, batches of 100", senders: 8, batched: true, rate: 3},
		{key: "through", name: "Send, receive and complete", senders: 1, readers: 1, pipelined: true, rate: 2, cpu: 2},
		{key: "fan-out", name: "The same, to 10 subscriptions", senders: 1, readers: 10, pipelined: true, rate: 2, cpu: 2},
	}
	const nats = "NATS"
	results := b.Measure(amqpContender(b, "Halfway", startAMQPHalfway(b), cases),
		amqpContender(b, amqpRabbit, startRabbitMQ(b), cases), amqpContender(b, nats, startJetStream(b), cases))
	rates, costs := amqpFigures(cases)
	peers := []string{amqpRabbit, nats}
	b.Report(Table{
		Title: "Messages over AMQP", Subject: "Halfway", Peers: peers, Figures: rates,
		Method: "1 kB bodies over loopback without TLS, each send confirmed after its sync. Halfway and RabbitMQ (quorum queues) " +
			"have the same client, go-amqp; NATS JetStream (`sync_interval: always`) has its own. Receivers do not wait for a " +
			"completion to be confirmed. RabbitMQ has no batches, so that row gives its pipelined rate. Fan-out counts messages sent.",
	}, results)
	b.Report(Table{
		Title: "Broker CPU per message", Subject: "Halfway", Peers: peers, Figures: costs,
		Method: "User and system time of the broker's processes in the same runs.",
	}, results)
}

// create makes the case's entity. remove deletes it, and lets the broker tidy up.
func (c amqpCase) create(b *Bench, broker amqpBroker) (name string, remove func() error, err error) {
	name = "q" + rand.Text()[:8]
	return name, func() error {
		defer amqpAwaitQuiet(broker.pids())
		return broker.remove(b.Context(), name, c)
	}, broker.create(b.Context(), name, c)
}

// run returns messages a second, and microseconds of the broker's CPU for each.
func (c amqpCase) run(b *Bench, broker amqpBroker) (rate, cpu float64, err error) {
	name, remove, err := c.create(b, broker)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	running, stop := context.WithCancel(b.Context())
	group, ctx := errgroup.WithContext(running)
	load := amqpLoad{amqpCase: c, ctx: ctx, group: group, unreceived: make(chan struct{}, c.window())}
	if err = load.start(broker, name); err == nil {
		pids, length := broker.pids(), b.Duration(time.Second)
		if c.far {
			length *= 4
		}
		time.Sleep(length / 5)
		count, used, began := load.count.Load(), procstat.CPUSeconds(pids...), time.Now()
		time.Sleep(length * 4 / 5)
		messages := float64(load.count.Load()-count) / float64(c.copies())
		rate, cpu = messages/time.Since(began).Seconds(), (procstat.CPUSeconds(pids...)-used)*1e6/messages
	}
	failed := ctx.Err() != nil
	stop()
	if cause := group.Wait(); failed {
		err = errors.Join(err, cause)
	}
	return rate, cpu, err
}

// amqpAwaitQuiet lets a broker finish tidying up, so that the next case does not pay for it.
func amqpAwaitQuiet(pids []int) {
	for range 50 {
		used := procstat.CPUSeconds(pids...)
		if time.Sleep(100 * time.Millisecond); procstat.CPUSeconds(pids...)-used < 0.025 {
			return
		}
	}
}

type amqpLoad struct {
	amqpCase
	ctx        context.Context
	group      *errgroup.Group
	count      atomic.Int64
	unreceived chan struct{}
}

func (l *amqpLoad) start(broker amqpBroker, name string) error {
	var steps []func() error
	for reader := range l.readers {
		completeNext, err := broker.receiver(l.ctx, name, reader, l.amqpCase)
		if err != nil {
			return err
		}
		steps = append(steps, func() error { return l.receive(completeNext) })
	}
	body := make([]byte, l.bodySize())
	_, _ = rand.Read(body)
	for range l.senders {
		sender, err := broker.sender(l.ctx, name, l.amqpCase)
		if err != nil {
			return err
		}
		steps = slices.Concat(steps, l.sendSteps(sender, body))
	}
	for _, step := range steps {
		l.group.Go(func() (err error) {
			for err == nil && l.ctx.Err() == nil {
				err = step()
			}
			return err
		})
	}
	return nil
}

func (l *amqpLoad) receive(completeNext func() error) error {
	err := completeNext()
	if err == nil && l.count.Add(1)%int64(l.copies()) == 0 {
		select {
		case <-l.unreceived:
		default:
			return errors.New("more messages were received than sent")
		}
	}
	return err
}

func (l *amqpLoad) confirmed(messages int64, err error) error {
	if err == nil && l.readers == 0 {
		l.count.Add(messages)
	}
	return err
}

// sendSteps returns what a sender repeats, each in a goroutine of its own.
func (l *amqpLoad) sendSteps(sender amqpSender, body []byte) []func() error {
	if l.batched {
		return []func() error{func() error { return l.confirmed(amqpBatchSize, sender.sendBatch(body)) }}
	}
	unconfirmed := make(chan func() error, l.window())
	send := func() error {
		if l.readers > 0 && !amqpOffer(l.ctx, l.unreceived, struct{}{}) {
			return nil
		}
		await, err := sender.send(body)
		switch {
		case err != nil:
			return err
		case l.pipelined:
			amqpOffer(l.ctx, unconfirmed, await)
			return nil
		default:
			return l.confirmed(1, await())
		}
	}
	confirm := func() error {
		select {
		case await := <-unconfirmed:
			return l.confirmed(1, await())
		case <-l.ctx.Done():
			return nil
		}
	}
	return []func() error{send, confirm}
}

func amqpOffer[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
