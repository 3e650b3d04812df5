package node

import "context"

func (n *Node) wireOneWay(context.Context) error { return nil }
