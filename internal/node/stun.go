package node

import "context"

func (n *Node) wireSTUN(context.Context) error { return nil }
