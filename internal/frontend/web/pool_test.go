package web

import (
	"net"
	"testing"

	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

func TestIdleStreamsLeaveMostOfTheBudgetForOthers(t *testing.T) {
	var budget relay.Budget
	// Each endpoint has a link of its own, on which a burst of requests ends.
	keptAfter := func(burst int) int {
		link := relay.NewConsumer(relay.Config{Budget: &budget})
		t.Cleanup(func() { link.Close(net.ErrClosed) })
		p := &pool{keeping: true}
		var channels []*httplink.Channel
		for range burst {
			stream, err := link.Open(t.Context(), wire.StreamHeader{})
			if err != nil {
				t.Fatal(err)
			}
			channels = append(channels, httplink.NewChannel(stream, nil, nil))
		}
		for _, channel := range channels {
			p.put(channel, 0)
		}
		return len(p.idle)
	}
	if first, second, third := keptAfter(1000), keptAfter(1000), keptAfter(1000); first != 1000 || second != 1000 || third != usualIdle {
		t.Errorf("kept %d, %d and %d", first, second, third)
	}
}
