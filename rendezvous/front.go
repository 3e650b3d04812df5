package rendezvous

import (
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
)

// FrontConfig is what the node can offer to callers without an agent.
type FrontConfig struct{}

// allowFront checks what a listener asks for against its key.
func (s *Service) allowFront(grant keys.Grant, path names.Path, want wire.Listen) error {
	if want.Front.Public {
		return grant.Allow(keys.Publish, path)
	}
	return nil
}

// claimFront takes what a new endpoint needs, and may complete its Front. previous
// is the endpoint that it replaces, already released, or nil.
func (s *Service) claimFront(_ *directory.Tx, _, _ *Endpoint) error { return nil }

func releaseFront(*directory.Tx, *Endpoint) {}

// sameFront reports whether a further listener asks for what the endpoint has.
func sameFront(endpoint *Endpoint, want wire.Front) bool { return endpoint.Front == want }

func (s *Service) publicAddress(*Endpoint) *wire.PublicAddress { return nil }
