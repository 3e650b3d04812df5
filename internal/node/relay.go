package node

import (
	"context"
	"net"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/wire"
)

type relayPart struct{}

func (n *Node) wireRelay(context.Context) error {
	n.port.Ticket = func(conn net.Conn, _ wire.Ticket) { _ = conn.Close() }
	return nil
}

func (n *Node) eraseEndpoints(*directory.Tx, string) {}
