package node

import "context"

func (n *Node) wireConsole(context.Context) error { return nil }
