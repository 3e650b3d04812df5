package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
	"example.com/halfway/nat"
	"example.com/halfway/relay"
)

// adoptTimeout covers the handshakes on a path that has just passed its trial.
const adoptTimeout = 5 * time.Second

var errPathLost = errors.New("the direct path was lost")

// upgrader moves a session's links to the paths that the nat package finds.
type upgrader struct {
	session   *Session
	traverser *nat.Traverser

	locating sync.Mutex // guards the next two, and is held across a DNS query
	located  *channel   // which node was found through
	node     nat.Node

	mu        sync.Mutex
	answering map[*relay.Link]*answer
}

// answer is the listener's part in a link's latest attempt.
type answer struct{ cancel context.CancelFunc }

func newUpgrader(s *Session) Upgrader {
	return &upgrader{session: s, traverser: nat.NewTraverser(), answering: map[*relay.Link]*answer{}}
}

// Upgrade implements Upgrader.
func (u *upgrader) Upgrade(ctx context.Context, link *relay.Link, config *tls.Config, retreat func(context.Context) error) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	race := &racer{status: link.Status, retreat: retreat, log: u.session.log}
	// A relayed carrier that had to be redialled hints that the peer has moved.
	redialled := func() <-chan struct{} { return link.Status().Changed }
	u.traverser.Maintain(ctx, redialled, func(round int) (bool, error) {
		awaitRelay(ctx, link)
		found, err := u.goDirect(ctx, link, config, round, race)
		if errors.Is(err, fault.NotAllowed) {
			u.session.log.Debug("staying relayed, since the listener has --no-direct")
			giveUp()
		} else if ctx.Err() == nil {
			u.session.log.Debug("relayed for now", "reason", err)
		}
		awaitRelay(ctx, link)
		return found, err
	})
}

func awaitRelay(ctx context.Context, link *relay.Link) {
	for status := link.Status(); ctx.Err() == nil && (status.Route == relay.RouteNone || status.Route.Direct()); status = link.Status() {
		select {
		case <-status.Changed:
		case <-ctx.Done():
		}
	}
}

// goDirect makes one attempt and, if that works, returns when the path is given up.
func (u *upgrader) goDirect(ctx context.Context, link *relay.Link, config *tls.Config, round int, race *racer) (found bool, err error) {
	node, err := u.locate(ctx)
	if err != nil {
		return false, err
	}
	signal, err := link.Open(ctx, wire.StreamHeader{Purpose: wire.PurposeDirect})
	if err != nil {
		return false, err
	}
	path, err := u.traverser.Dial(ctx, peerOn(signal, node, config), round)
	if err != nil {
		return false, err
	}
	race.measure()
	link.PeerHeldBack() // by an earlier path
	eachSecond := func(held bool) error { return race.consider(ctx, link.PeerHeldBack() || held) }
	return true, u.use(ctx, link, path, eachSecond, func(ctx context.Context) error {
		carrier, err := carrierOn(ctx, path, config, relay.SecureAsConsumer)
		if err != nil {
			return err
		}
		return link.Attach(ctx, carrier)
	})
}

// Answer implements Upgrader.
func (u *upgrader) Answer(ctx context.Context, signal *relay.Stream, config *tls.Config) {
	link := signal.Link()
	path, err := u.accept(ctx, signal, config)
	if err == nil {
		eachSecond := func(held bool) error {
			if held {
				link.TellHeldBack()
			}
			return nil
		}
		err = u.use(ctx, link, path, eachSecond, func(ctx context.Context) error {
			carrier, err := carrierOn(ctx, path, config, relay.SecureAsListener)
			if err != nil {
				return err
			}
			hello, err := carrier.ReadHello(ctx)
			if err != nil {
				return err
			}
			return link.Answer(carrier, hello)
		})
	}
	if ctx.Err() == nil {
		u.session.log.Debug("relayed for now", "reason", err)
	}
}

// accept ends any earlier attempt on the same link, so that one consumer cannot
// take up the budget of all.
func (u *upgrader) accept(ctx context.Context, signal *relay.Stream, config *tls.Config) (*nat.Path, error) {
	ctx, cancel := context.WithCancel(ctx)
	link, latest := signal.Link(), &answer{cancel}
	u.mu.Lock()
	if earlier := u.answering[link]; earlier != nil {
		earlier.cancel()
	}
	u.answering[link] = latest
	u.mu.Unlock()
	defer func() {
		cancel()
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.answering[link] == latest {
			delete(u.answering, link)
		}
	}()

	node, err := u.locate(ctx)
	if err != nil {
		signal.Reset(err)
		return nil, err
	}
	return u.traverser.Accept(ctx, peerOn(signal, node, config))
}

func peerOn(signal *relay.Stream, node nat.Node, config *tls.Config) nat.Peer {
	return nat.Peer{Signal: signal, Node: node, TLS: config, RelayRTT: func() time.Duration { return signal.Link().Status().RoundTrip }}
}

type secureFunc func(context.Context, net.Conn, relay.Route, *tls.Config) (*relay.Carrier, error)

func carrierOn(ctx context.Context, path *nat.Path, config *tls.Config, secure secureFunc) (*relay.Carrier, error) {
	if path.Method == nat.TCP {
		return secure(ctx, path.Conn, relay.RouteTCP, config)
	}
	return relay.Encrypted(path.Conn, relay.RouteQUIC), nil
}

// use has adopt move link to path, and returns once the link has left it.
// eachSecond is told whether loss holds this end back, and may fail to give the path up.
func (u *upgrader) use(ctx context.Context, link *relay.Link, path *nat.Path, eachSecond func(held bool) error, adopt func(context.Context) error) error {
	relayRTT := link.Status().RoundTrip
	adopting, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	if err := adopt(adopting); err != nil {
		return err
	}
	u.session.log.Debug("went direct", "method", path.Method, "peer", path.Conn.RemoteAddr().String())
	if status := link.Status(); status.Route.Direct() {
		var brake lossBrake
		check := func(lost uint32) error {
			return eachSecond(path.Method != nat.TCP && brake.applied(link.Status().Saturated, lost))
		}
		if err := path.Watch(status.Changed, check); err != nil {
			_ = path.Conn.Close() // the link notices, and falls back
			return err
		}
	}
	if link.Err() == nil {
		u.session.Doubt(500*time.Millisecond + 3*relayRTT)
	}
	return errPathLost
}
