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
		target: func(name string, _ amqpCase) string { return name },
		source: func(name string, reader int, c amqpCase) string {
			if c.copies() == 1 {
				return name
			}
			return fmt.Sprintf("%s/subscriptions/s%d", name, reader)
		},
	}, node}
}

func (h amqpHalfway) pids() []int { return []int{h.node.PID()} }

func (amqpHalfway) kind(c amqpCase) string {
	switch {
	case c.buffer:
		return "buffer"
	case c.copies() > 1:
		return "topic"
	default:
		return "queue"
	}
}

func (h amqpHalfway) create(_ context.Context, name string, c amqpCase) error {
	args := []string{h.kind(c), "create", name}
	if c.buffer {
		args = append(args, "--capacity", "10000")
	} else if c.sessions {
		args = append(args, "--sessions")
	}
	h.node.Operator.Run(args...)
	for reader := 0; c.copies() > 1 && reader < c.readers; reader++ {
		h.node.Operator.Run("subscription", "create", name, fmt.Sprint("s", reader))
	}
	return nil
}

func (h amqpHalfway) remove(_ context.Context, name string, c amqpCase) error {
	h.node.Operator.Run(h.kind(c), "delete", name, "--yes")
	return nil
}
