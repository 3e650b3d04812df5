package main

import (
	"strings"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
)

// MessagingDistant measures clients that are far from their broker.
func (Suites) MessagingDistant(b *Bench) {
	const roundTrip, method = 100 * time.Millisecond, " Each connection crosses two network namespaces, whose delay is made in user space."
	l := startLab(b, natlab.Open, 2*roundTrip)
	if l == nil {
		return
	}
	node := testbed.StartNode(b)
	halfway, rabbit := amqpVia(b, node), startRabbitMQ(b)
	halfway.address, rabbit.address = l.detour(halfway.address), l.detour(rabbit.address)
	cases := []amqpCase{
		{key: "pipelined", name: "One sender, pipelined", senders: 1, pipelined: true, far: true},
		{key: "through", name: "Send, receive and complete", senders: 1, readers: 1, pipelined: true, far: true},
	}
	rates, _ := amqpFigures(cases)
	b.Report(Table{
		Title: "Messages over AMQP, 100 ms round trip", Subject: "Halfway", Peers: []string{amqpRabbit}, Figures: rates,
		Method: "As for messages over AMQP, with up to 1,000 under way." + method,
	}, b.Measure(amqpContender(b, "Halfway", halfway, cases), amqpContender(b, amqpRabbit, rabbit, cases)))

	user := node.Operator.With("HALFWAY_CONNECTION_STRING=" + strings.Replace(node.Operator.ConnectionString(), node.Host, halfway.address, 1))
	node.Operator.Run("queue", "create", "q")
	b.Report(Table{
		Title: "A queue from the command line, 100 ms round trip", Subject: "CLI",
		Method:  "`send --lines` of 30,000 messages of 1 kB runs beside `receive --count`. Times include starting the process and its TLS handshake." + method,
		Figures: []Figure{{Key: "send", Name: "halfway send", Unit: "ms", LowerIsBetter: true}, {Key: "bulk", Name: "Send, receive and complete", Unit: "messages/s"}},
	}, b.Measure(Contender{"CLI", func() (Sample, error) {
		began := time.Now()
		user.Run("send", "q", "one")
		sent := time.Since(began)
		node.Operator.Run("receive", "q")
		rate, err := passLines(user, restBodyBytes, [][]string{{"send", "q"}}, [][]string{{"receive", "q"}})
		return Sample{"send": float64(sent.Milliseconds()), "bulk": rate}, err
	}}))
}
