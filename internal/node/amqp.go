package node

import (
	"context"
	"net"
)

func (n *Node) wireAMQP(context.Context) error {
	n.port.AMQP = func(conn net.Conn, _ string) { _ = conn.Close() }
	return nil
}
