package nat

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	// probeRate is the packets a second that all of an agent's attempts may send
	// to punch holes. Each is a new flow to a router, which may limit them.
	probeRate = 1000
	// maxAttempts bounds the attempts that hold sockets at once.
	maxAttempts = 32
	// maxQueueing is how long an acceptor lets the dialler's predictions age.
	maxQueueing = 2 * time.Second
	// attemptTimeout is a backstop; each step has a shorter limit of its own.
	attemptTimeout = 30 * time.Second
)

// ErrBusy means that the acceptor has too many attempts under way; try again soon.
var ErrBusy = errors.New("the peer is busy with other links")

// Peer is the other end of a link, and what is needed to reach it.
type Peer struct {
	// Signal is a private, authenticated channel to the peer for one attempt,
	// which closes it.
	Signal net.Conn
	Node   Node
	// TLS must prove this agent's key and admit only the peer's. The dialler is the client.
	TLS *tls.Config
	// RelayRTT gives the link's round trip through the node. It may give 0 until
	// something has gone to the peer and back, so that a new link need not wait.
	RelayRTT func() time.Duration
}

// Traverser finds direct paths for all of an agent's links, within one budget
// of sockets and packets. It holds no socket or goroutine between attempts.
type Traverser struct {
	attempts *semaphore.Weighted
	gate     *gate
	guessing *semaphore.Weighted // held by the one attempt that is guessing ports
	pace     *rate.Limiter
	network  networkWatch
}

// NewTraverser returns a Traverser with a budget of its own.
func NewTraverser() *Traverser {
	return &Traverser{
		attempts: semaphore.NewWeighted(maxAttempts),
		gate:     newGate(),
		guessing: semaphore.NewWeighted(1),
		pace:     rate.NewLimiter(probeRate, 2*maxWidth),
		network:  networkWatch{list: interfaceAddresses},
	}
}

// Dial makes one attempt while the peer runs Accept. Round counts the attempts
// that failed before it.
func (t *Traverser) Dial(ctx context.Context, peer Peer, round int) (*Path, error) {
	defer peer.Signal.Close()
	a, err := t.admit(ctx, peer)
	if err != nil {
		return nil, err
	}
	defer a.release()
	a.dialling, a.round, a.signals = true, round, newSignalReader(peer.Signal)

	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	defer interruptOn(ctx, peer.Signal.SetDeadline)()
	if err := json.NewEncoder(peer.Signal).Encode(opening{Version: protocolVersion, Round: round}); err != nil {
		return nil, err
	}
	if err := a.exchangeOffers(ctx); err != nil {
		return nil, err
	}
	return a.choose(ctx)
}

// Accept takes part in the attempt that the peer has begun on peer.Signal.
func (t *Traverser) Accept(ctx context.Context, peer Peer) (*Path, error) {
	defer peer.Signal.Close()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	defer interruptOn(ctx, peer.Signal.SetDeadline)()
	signals := newSignalReader(peer.Signal)
	opened, err := readOpening(signals)
	if err != nil {
		return nil, err
	}

	queueing, stopQueueing := context.WithTimeout(ctx, maxQueueing)
	defer stopQueueing()
	a, err := t.admit(queueing, peer)
	if err != nil {
		return nil, errors.Join(ErrBusy, json.NewEncoder(peer.Signal).Encode(offer{Busy: true}))
	}
	defer a.release()
	a.round, a.signals = opened.Round, signals
	if err := a.exchangeOffers(ctx); err != nil {
		return nil, err
	}
	return a.awaitChoice(ctx)
}

// admit waits for room for one more attempt.
func (t *Traverser) admit(ctx context.Context, peer Peer) (*attempt, error) {
	if err := t.attempts.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	pass, err := t.gate.enter(ctx)
	if err != nil {
		t.attempts.Release(1)
		return nil, err
	}
	return &attempt{Traverser: t, Peer: peer, pass: pass}, nil
}
