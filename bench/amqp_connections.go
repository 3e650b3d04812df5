package main

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/test/tools/procstat"
)

// AMQPConnections measures a broker that has many clients.
func (Suites) AMQPConnections(b *Bench) {
	contender := func(name string, broker amqpBroker) Contender {
		return Contender{name, func() (Sample, error) { return measureConnections(b, broker) }}
	}
	b.Report(Table{
		Title: "5,000 AMQP connections", Subject: "Halfway", Peers: []string{amqpRabbit},
		Method: "Connections log in and attach a link to one queue, 64 at a time, without TLS. One in 100 receives. Then all the others " +
			"at once send 5 messages of 1 kB each, one after another, which are received and completed. Memory is resident memory.",
		Figures: []Figure{
			{Key: "connect", Name: "Connecting", Unit: "connections/s"},
			{Key: "idle", Name: "Memory with all connected", Unit: "MB", LowerIsBetter: true},
			{Key: "rate", Name: "Send, receive and complete", Unit: "messages/s"},
			{Key: "busy", Name: "Memory after that", Unit: "MB", LowerIsBetter: true},
		},
	}, b.Measure(contender("Halfway", startAMQPHalfway(b)), contender(amqpRabbit, startRabbitMQ(b))))
}

func measureConnections(b *Bench, broker amqpBroker) (sample Sample, err error) {
	const connections, receivers, each = 5000, 50, 5
	name, c := "q"+rand.Text()[:8], amqpCase{readers: 1}
	if err := broker.create(b.Context(), name, c); err != nil {
		return nil, err
	}
	ctx, hangUp := context.WithCancelCause(b.Context())
	var load errgroup.Group
	defer func() {
		hangUp(nil)
		_ = load.Wait() // each ends with an error; one that came early was the cause of ctx
		amqpAwaitQuiet(broker.pids())
		err = errors.Join(err, broker.remove(b.Context(), name, c))
	}()

	senders, completers := make([]amqpSender, connections-receivers), make([]func() error, receivers)
	var dialers errgroup.Group
	dialers.SetLimit(64)
	began := time.Now()
	for i := range connections {
		dialers.Go(func() (err error) {
			if i < receivers {
				completers[i], err = broker.receiver(ctx, name, 0, c)
			} else {
				senders[i-receivers], err = broker.sender(ctx, name, c)
			}
			return err
		})
	}
	if err := dialers.Wait(); err != nil {
		return nil, err
	}
	sample = Sample{"connect": connections / time.Since(began).Seconds(), "idle": procstat.RSS(broker.pids()...) / 1e6}

	body, completed := make([]byte, c.bodySize()), make(chan struct{}, each*len(senders))
	_, _ = rand.Read(body)
	repeat := func(times int, step func() error) {
		load.Go(func() (err error) {
			for i := 0; err == nil && i < times; i++ {
				err = step()
			}
			if err != nil {
				hangUp(err)
			}
			return err
		})
	}
	began = time.Now()
	for _, completeNext := range completers {
		repeat(cap(completed), func() error {
			err := completeNext()
			if err == nil {
				amqpOffer(ctx, completed, struct{}{})
			}
			return err
		})
	}
	for _, sender := range senders {
		repeat(each, func() error {
			await, err := sender.send(body)
			if err != nil {
				return err
			}
			return await()
		})
	}
	for range cap(completed) {
		select {
		case <-completed:
		case <-ctx.Done():
			return sample, context.Cause(ctx)
		}
	}
	sample["rate"], sample["busy"] = float64(cap(completed))/time.Since(began).Seconds(), procstat.RSS(broker.pids()...)/1e6
	return sample, nil
}
