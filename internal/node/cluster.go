package node

import (
	"context"

	"example.com/halfway/internal/fault"
	"example.com/halfway/rendezvous"
)

type clusterPart struct{}

func (n *Node) wireCluster(context.Context) error { return nil }

func (n *Node) checkStore(context.Context, string) error {
	return fault.New(fault.NotAllowed, "this node cannot place a namespace in another database")
}

func (n *Node) rendezvousCluster() rendezvous.Cluster { return rendezvous.Alone{} }

func (n *Node) otherNodes() []string { return nil }
