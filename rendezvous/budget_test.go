package rendezvous

import (
	"errors"
	"testing"

	"example.com/halfway/internal/fault"
)

func TestANamespaceAtItsLimitLeavesOthersTheirs(t *testing.T) {
	s := &Service{usage: map[usageKey]int{}}
	for resource, limit := range map[string]int{ResourceAgents: MaxSessions, ResourceListeners: MaxRegistrations, ResourcePipes: MaxPipes} {
		take := func(namespace string, want error) (release func()) {
			release, err := s.reserveLocked(namespace, resource, limit)
			if !errors.Is(err, want) {
				t.Fatalf("%s in %s: got %v, want %v", resource, namespace, err, want)
			}
			return release
		}
		var release func()
		for range limit {
			release = take("greedy", nil)
		}
		take("greedy", fault.Busy)
		take("neighbour", nil)
		release()
		release()
		take("greedy", nil)
		take("greedy", fault.Busy)
	}
}
