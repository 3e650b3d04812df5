package node

import (
	"context"

	"example.com/halfway/rendezvous"
)

// PublicConfig is about callers without an agent.
type PublicConfig struct{}

type publicPart struct{}

func (n *Node) frontConfig() rendezvous.FrontConfig { return rendezvous.FrontConfig{} }

func (n *Node) wirePublic(context.Context) error { return nil }
