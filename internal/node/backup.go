package node

import "context"

func (n *Node) wireBackup(context.Context) error { return nil }
