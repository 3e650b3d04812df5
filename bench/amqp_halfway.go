package main

import (
	"context"
	"fmt"

	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
)

type amqpHalfway struct {
	amqpClient
	node *testbed.Node
}

func startAMQPHalfway(b *Bench) amqpBroker { return amqpVia(b, testbed.StartNode(b)) }

func amqpVia(b *Bench, node *testbed.Node) amqpHalfway {
	key, err := sas.ParseConnection(node.Operator.ConnectionString())
	b.Must(err)
	return amqpHalfway{amqpClient{
		address: node.Address, user: key.KeyName, password: key.Secret,
		target: func(name string, _ int) string { return name },
		source: func(name string, reader, readers int) string {
			if readers == 1 {
				return name
			}
			return fmt.Sprintf("%s/subscriptions/s%d", name, reader)
		},
	}, node}
}

func (h amqpHalfway) pids() []int { return []int{h.node.PID()} }

func (amqpHalfway) kind(readers int) string {
	if readers > 1 {
		return "topic"
	}
	return "queue"
}

func (h amqpHalfway) create(_ context.Context, name string, readers int) error {
	h.node.Operator.Run(h.kind(readers), "create", name)
	for reader := 0; readers > 1 && reader < readers; reader++ {
		h.node.Operator.Run("subscription", "create", name, fmt.Sprint("s", reader))
	}
	return nil
}

func (h amqpHalfway) remove(_ context.Context, name string, readers int) error {
	h.node.Operator.Run(h.kind(readers), "delete", name, "--yes")
	return nil
}
