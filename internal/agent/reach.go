package agent

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"example.com/halfway/internal/fault"
)

// reach tries the node of the credentials, then those that it told of. Each gets a
// head start, so that one that is silent does not hold up the rest.
func (s *Session) reach(others []string) (*channel, error) {
	const headStart = time.Second
	others = slices.Clone(others)
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	addresses := slices.Insert(slices.DeleteFunc(others, func(a string) bool { return a == s.node.Address() }), 0, s.node.Address())

	type attempt struct {
		channel *channel
		err     error
		first   bool
	}
	attempts, started, finished := make(chan attempt), 0, 0
	var cancels []context.CancelFunc
	var best attempt
	for finished < started || best.channel == nil && started < len(addresses) {
		var next <-chan time.Time
		if best.channel == nil && started < len(addresses) {
			ctx, cancel := context.WithCancel(s.ctx)
			address, first := addresses[started], started == 0
			started, cancels, next = started+1, append(cancels, cancel), time.After(headStart)
			go func() {
				c, err := openChannel(ctx, s.node, address)
				if err != nil {
					cancel()
				} else {
					context.AfterFunc(c.ctx, cancel)
				}
				attempts <- attempt{c, err, first}
			}()
		}
		select {
		case <-next:
		case a := <-attempts:
			finished++
			if best.channel == nil && (a.channel != nil || a.first || fault.Refused(a.err)) {
				best = a
			}
			for i, cancel := range cancels {
				if best.channel != nil && addresses[i] != best.channel.address {
					cancel()
				}
			}
		}
	}
	return best.channel, best.err
}
