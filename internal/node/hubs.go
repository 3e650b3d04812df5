package node

import "context"

type hubsPart struct{}

func (n *Node) wireHubs(context.Context) error { return nil }
