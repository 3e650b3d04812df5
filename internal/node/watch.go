package node

import "context"

// WatchConfig says where the audit log goes.
type WatchConfig struct{}

func (n *Node) wireWatch(context.Context) error { return nil }
