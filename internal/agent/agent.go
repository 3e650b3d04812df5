// Package agent is what listeners and consumers share: the control channel to a
// node, and the keeping of links through every change of carrier. The node runs the
// same Consumer and Acceptor for callers and listeners that have no agent.
package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

const (
	// DefaultOfflineGrace is how long links outlive an unreachable node.
	DefaultOfflineGrace = time.Hour

	// attachTimeout covers an introduction, a dial and both handshakes.
	attachTimeout = 15 * time.Second
	// doubtPatience is for the node's answer when a relayed carrier has been lost.
	doubtPatience = 3 * time.Second
	// flushTimeout is how long a closing agent waits for its last bytes to arrive.
	flushTimeout = 5 * time.Second
)

// Exchange is the node, as an end of a link needs it.
type Exchange interface {
	// Resolve returns the listeners at path, and a channel that closes when the
	// answer is stale. It is watched until ctx ends.
	Resolve(ctx context.Context, path names.Path) (wire.Endpoint, <-chan struct{}, error)
	// Introduce returns a pipe to a listener, which is told to expect self.
	Introduce(ctx context.Context, path names.Path, instance string, self sas.Fingerprint, webSocket bool) (net.Conn, relay.Route, error)
	// Redeem returns the pipe that a listener was offered.
	Redeem(ctx context.Context, ticket wire.Ticket, webSocket bool) (net.Conn, relay.Route, error)
	// Doubt redials the node unless it answers within patience. What ended a carrier,
	// such as a move to another network, has often ended the control channel too, and
	// resuming cannot wait for a heartbeat to tell.
	Doubt(patience time.Duration)
	// Guard aborts link when either party's key ends, or the node has been out of
	// reach for offlineGrace.
	Guard(link *relay.Link, credential string, offlineGrace time.Duration) (stop func())
}

// Upgrader moves links to a direct path.
type Upgrader interface {
	// Upgrade runs on the consumer's end until ctx ends, which it does with the link.
	// retreat moves the link back to the relay, if that can be reached.
	Upgrade(ctx context.Context, link *relay.Link, config *tls.Config, retreat func(context.Context) error)
	// Answer runs on the listener's end for a stream of wire.PurposeDirect, which it owns.
	Answer(ctx context.Context, signal *relay.Stream, config *tls.Config)
}

// End is one party to any number of links.
type End struct {
	Exchange Exchange
	// Upgrader is nil for links that stay relayed and reveal no address.
	Upgrader Upgrader
	Identity *relay.Identity
	Budget   *relay.Budget
	Log      *slog.Logger
	// WebSocket rules out the spliced carrier.
	WebSocket    bool
	OfflineGrace time.Duration
}

// guard ends link with the keys that it records.
func (e End) guard(link *relay.Link, peer wire.Peer) (stop func()) {
	unguard := e.Exchange.Guard(link, peer.Credential, cmp.Or(e.OfflineGrace, DefaultOfflineGrace))
	if peer.ExpiresIn <= 0 {
		return unguard
	}
	expiry := time.AfterFunc(peer.ExpiresIn, func() { link.Abort(fault.New(fault.Expired, "key %q has expired; ask for a new one", peer.Key)) })
	return func() {
		expiry.Stop()
		unguard()
	}
}

// Addr is a name in the tree, or a peer's key.
type Addr string

// Network implements net.Addr.
func (Addr) Network() string { return "halfway" }

func (a Addr) String() string { return string(a) }

// retire flushes a link's last bytes, for as long as ctx allows, and closes it.
func retire(ctx context.Context, link *relay.Link, why string) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	_ = link.Flush(ctx)
	link.Close(fault.New(fault.Unavailable, "%s", why))
}
