package main

import (
	"slices"

	"example.com/halfway/internal/testbed"
)

// AMQPSizes measures small and large bodies.
func (Suites) AMQPSizes(b *Bench) {
	cases := []amqpCase{
		{key: "small", name: "100 bytes", bytes: 100, senders: 1, readers: 1, pipelined: true},
		{key: "tenfold", name: "10 kB", bytes: 10_000, senders: 1, readers: 1, pipelined: true},
		{key: "large", name: "200 kB", bytes: 200_000, senders: 1, readers: 1, pipelined: true},
	}
	results := b.Measure(amqpContender(b, "Halfway", startAMQPHalfway(b), cases), amqpContender(b, amqpRabbit, startRabbitMQ(b), cases))
	rates, costs := amqpFigures(cases)
	for i := range costs {
		costs[i].Name = "Broker CPU per message of " + costs[i].Name
	}
	b.Report(Table{
		Title: "Small and large messages over AMQP", Subject: "Halfway", Peers: []string{amqpRabbit}, Figures: slices.Concat(rates, costs),
		Method: "Send, receive and complete, as for messages over AMQP, with up to 1,000 messages or 8 MiB under way.",
	}, results)
}

// The settings in which each kind of entity is measured.
const (
	kindsPlain       = "Embedded store"
	kindsTLS         = "Embedded store, TLS"
	kindsPostgres    = "PostgreSQL"
	kindsPostgresTLS = "PostgreSQL, TLS"
)

// kindsCases are loads of one sender. Each interface runs them in its own way.
func kindsCases() []amqpCase {
	cases := []amqpCase{
		{key: "queue", name: "Queue", readers: 1},
		{key: "small", name: "Queue, 100 bytes", readers: 1, bytes: 100},
		{key: "large", name: "Queue, 200 kB", readers: 1, bytes: 200_000},
		{key: "sessions", name: "Queue with 16 sessions", readers: 16, sessions: true},
		{key: "topic", name: "Topic with 10 subscriptions", readers: 10},
		{key: "buffer", name: "Buffer", readers: 1, buffer: true},
	}
	for i := range cases {
		cases[i].senders, cases[i].pipelined = 1, true
	}
	return cases
}

// kindsMethod ends the method of a table of kindsCases.
const kindsMethod = " Bodies have 1 kB unless stated, and a topic's figure counts messages sent."

func kindsFigures() []Figure {
	rates, _ := amqpFigures(kindsCases())
	return rates
}

// measureSettings reports figures on both engines, with and without TLS towards the node.
func measureSettings(b *Bench, title, method string, figures []Figure, contender func(name string, node *testbed.Node, secure bool) Contender) {
	embedded, postgres := testbed.StartNode(b), testbed.StartNode(b, "--store", startDatabase(b))
	results := b.Measure(contender(kindsPlain, embedded, false), contender(kindsTLS, embedded, true),
		contender(kindsPostgres, postgres, false), contender(kindsPostgresTLS, postgres, true))
	b.Report(Table{
		Title: title, Subject: kindsPlain, Peers: []string{kindsTLS, kindsPostgres, kindsPostgresTLS}, Figures: figures, NoRatios: true,
		Method: method + " The clients and PostgreSQL share the node's cores.",
	}, results)
}

// AMQPKinds measures each kind of entity, with and without TLS and on both engines.
func (Suites) AMQPKinds(b *Bench) {
	measureSettings(b, "Kinds of entity over AMQP", "One pipelined sender; each message is received under a lock and completed."+kindsMethod, kindsFigures(),
		func(name string, node *testbed.Node, secure bool) Contender {
			halfway := amqpVia(b, node)
			if secure {
				halfway.address, halfway.tls = node.Host, node.TLS()
			}
			return amqpContender(b, name, halfway, kindsCases())
		})
}
