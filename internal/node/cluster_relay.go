package node

import (
	"context"

	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wait"
	"example.com/halfway/rendezvous"
)

// relayCluster reaches listeners that other nodes hold.
type relayCluster struct{ *cluster.Cluster }

type listenerCall struct {
	Registration string           `json:"registration"`
	Offer        rendezvous.Offer `json:"offer,omitzero"`
}

func (c relayCluster) Deliver(ctx context.Context, node, registration string, offer rendezvous.Offer) error {
	return cluster.Call(ctx, c.Cluster, node, deliverPath, listenerCall{registration, offer})
}

func (c relayCluster) Probe(ctx context.Context, node, registration string) bool {
	return cluster.Call(ctx, c.Cluster, node, probePath, listenerCall{Registration: registration}) == nil
}

// shareRelay lets the other nodes reach this one's listeners, and agents learn of them.
func (n *Node) shareRelay(service *rendezvous.Service) {
	answer(n, deliverPath, func(_ context.Context, call listenerCall) error {
		return service.Deliver(call.Registration, call.Offer)
	})
	answer(n, probePath, func(ctx context.Context, call listenerCall) error {
		if !service.Probe(ctx, call.Registration) {
			return fault.NoListener
		}
		return nil
	})
	changed := make(chan struct{}, 1)
	n.onClose(n.cluster.OnChange(func() { wait.Nudge(changed) }))
	n.spawn(func(ctx context.Context) {
		for {
			select {
			case <-changed:
				if n.ready.Load() {
					service.Rewelcome()
				}
			case <-ctx.Done():
				return
			}
		}
	})
}
