package node

import "context"

type messagingPart struct{ brokers *brokers }

func (n *Node) wireMessaging(ctx context.Context) error {
	b := &brokers{store: n.store, directory: n.directory, keys: n.keys, tree: n.tree, log: n.log, running: n.running}
	n.messaging.brokers = b
	n.onClose(b.closeAll)
	b.openAll(ctx)
	n.spawn(b.maintain)
	return nil
}
