package node

import "context"

// PublicConfig is about callers without an agent.
type PublicConfig struct{}

func (n *Node) wirePublic(context.Context) error { return nil }
