package nat

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"example.com/halfway/internal/wait"
)

const (
	firstRetry = time.Second
	lastRetry  = 5 * time.Minute
	// steadyAfter is how long a path must last to wipe out earlier failures, so
	// that a link does not flap on one that keeps dying.
	steadyAfter = time.Minute
	// networkPoll is how often a waiting link looks for a change of network.
	networkPoll = 2 * time.Second
)

// Maintain keeps one link direct until ctx ends. It calls try, which should Dial
// and then block for as long as the path is in use, again and again with
// back-off. A change in this machine's addresses, or a sign of the same at the
// peer, starts afresh; moved returns a channel for the next such sign. Using a path
// gives such signs too, so they count during an attempt only if it found none.
func (t *Traverser) Maintain(ctx context.Context, moved func() <-chan struct{}, try func(round int) (found bool, err error)) {
	for round := 0; ctx.Err() == nil; {
		network, sign, start := t.network.version(), moved(), time.Now()
		found, err := try(round)
		if found {
			sign = moved()
		}
		if time.Since(start) >= steadyAfter {
			round = 0
		}
		delay := min(firstRetry<<min(round, 16), lastRetry)
		if !errors.Is(err, ErrBusy) {
			round++
		}
		if t.wait(ctx, delay/2+rand.N(delay/2), network, sign) {
			round = 0
		}
	}
}

// wait sleeps for delay, or less if it reports a change of network.
func (t *Traverser) wait(ctx context.Context, delay time.Duration, network int, moved <-chan struct{}) (changed bool) {
	due := time.After(delay)
	if !wait.Sleep(ctx, firstRetry/2) { // however often the network changes
		return false
	}
	for t.network.version() == network {
		select {
		case <-time.After(networkPoll):
		case <-moved:
			return true
		case <-due:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// networkWatch notices changes in this machine's addresses, at a cost that does
// not grow with the number of links asking.
type networkWatch struct {
	list func() []netip.Addr

	mu      sync.Mutex // guards the rest
	listed  time.Time
	addrs   []netip.Addr
	changes int
}

// version differs after each change.
func (w *networkWatch) version() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.listed) >= networkPoll/2 {
		// Link-local addresses come and go with every container.
		addrs := slices.DeleteFunc(w.list(), func(ip netip.Addr) bool { return !ip.IsGlobalUnicast() })
		if !slices.Equal(addrs, w.addrs) {
			w.changes++
		}
		w.listed, w.addrs = time.Now(), addrs
	}
	return w.changes
}
