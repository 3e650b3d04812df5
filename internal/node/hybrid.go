package node

import "context"

func (n *Node) wireHybrid(context.Context) error { return nil }
