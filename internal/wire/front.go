package wire

// Front is how the node serves an endpoint's callers who have no agent.
type Front struct {
	// Public admits callers without a key.
	Public bool `json:"public,omitempty"`
}

// PublicAddress is where such callers find an endpoint.
type PublicAddress struct{}
