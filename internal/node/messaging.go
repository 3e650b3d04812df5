package node

import "context"

type messagingPart struct{}

func (n *Node) wireMessaging(context.Context) error { return nil }
