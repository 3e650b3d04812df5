package main

import (
	"slices"

	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
)

func startDatabase(b *Bench) (url string) {
	return pgtest.Start(b, "shared_buffers=1GB", "max_wal_size=4GB", "fsync=on").NewDatabase()
}

// Cluster measures two nodes on PostgreSQL.
func (Suites) Cluster(b *Bench) {
	database := startDatabase(b)
	owner, other := testbed.StartNode(b, "--store", database), testbed.StartNode(b, "--store", database)
	owner.Operator.Run("queue", "create", "first")
	if slices.ContainsFunc(testbed.JSON[[]cluster.Status](owner.Operator, "node", "list"), func(m cluster.Status) bool {
		return m.Address == other.Address && len(m.Namespaces) > 0
	}) {
		owner, other = other, owner
	}
	clusterQueues(b, owner, other)
	clusterTunnels(b, owner, other)
}

func clusterQueues(b *Bench, owner, other *testbed.Node) {
	const atOwner, passedOn = "Halfway, at the owner", "Halfway, through another node"
	cases := []amqpCase{
		{key: "many", name: "64 senders that await each confirmation", senders: 64},
		{key: "through", name: "Send, receive and complete", senders: 1, readers: 1, pipelined: true},
	}
	results := b.Measure(amqpContender(b, atOwner, amqpVia(b, owner), cases), amqpContender(b, passedOn, amqpVia(b, other), cases),
		amqpContender(b, amqpRabbit, startRabbitMQ(b), cases))
	report := func(title, subject, peer string, target float64, method string) {
		var figures []Figure
		for _, c := range cases {
			figures = append(figures, Figure{Key: c.key, Name: c.name, Unit: "messages/s", Targets: map[string]float64{peer: target}})
		}
		b.Report(Table{Title: title, Subject: subject, Peers: []string{peer}, Figures: figures, Method: method}, results)
	}
	report("Queues on PostgreSQL", atOwner, amqpRabbit, 1.5,
		"As for messages over AMQP. PostgreSQL, with no standby, shares the cores too; RabbitMQ is a single node.")
	report("Queues through a node that is not the owner", passedOn, atOwner, 0.6, "The same clients, connected to the other node.")
}

func clusterTunnels(b *Bench, first, second *testbed.Node) {
	const oneNode, twoNodes = "One node", "Two nodes"
	backend := startTunnelBackend(b)
	expose := first.Operator.Serve("expose", "bench", backend, "--no-direct")
	through := func(name string, node *testbed.Node) Contender {
		connect := node.Operator.Serve("connect", "bench", "--no-direct")
		return tunnel{connect.Address, node.PID(), []int{expose.PID(), connect.PID()}}.contender(b, name, `^(up|down)_1$|^ping_64$`)
	}
	results := b.Measure(through(twoNodes, second), through(oneNode, first))
	target := map[string]float64{oneNode: 0.7}
	b.Report(Table{
		Title: "A tunnel across two nodes", Subject: twoNodes, Peers: []string{oneNode},
		Method: "The listener and the consumer are on different nodes, or on the same one.",
		Figures: []Figure{
			{Key: "up_1_mb_s", Name: "Upload, 1 stream", Unit: "MB/s", Targets: target},
			{Key: "down_1_mb_s", Name: "Download, 1 stream", Unit: "MB/s", Targets: target},
			{Key: "ping_64_per_s", Name: "Round trips, 64 connections", Unit: "1/s", Targets: target},
		},
	}, results)
}
