package listener

import (
	"context"
	"net"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

const targetTimeout = 10 * time.Second

// Expose serves path by connecting each consumer to target, which is a port on this
// machine, HOST:PORT, tcp://HOST:PORT or unix://PATH. ctx is as for Listen.
func Expose(ctx context.Context, c credentials.Credentials, path, target string, options ...Option) (*Endpoint, error) {
	to, err := locator.Parse(target, "localhost")
	if err != nil {
		return nil, err
	}
	if to.Port() == "0" {
		return nil, fault.New(fault.Invalid, "the target %q has no port; name the one that the service listens on", target)
	}
	s := newSettings(options)
	return register(ctx, c, path, wire.KindStream, s, func(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
		conn, err := (&net.Dialer{Timeout: targetTimeout}).DialContext(ctx, to.Scheme, to.Address)
		if err != nil {
			s.log.Warn("the target refused a connection", "path", path, "target", to.Address, "key", peer.Key, "error", err)
			// The consumer is not told the target's address.
			stream.Reset(fault.New(fault.TargetRefused, "the listener of /%s cannot connect to its target; check that the service is running", stream.LocalAddr()))
			return
		}
		stream.Confirm()
		if err := relay.Join(stream, conn); err != nil {
			s.log.Debug("a connection was reset", "path", path, "key", peer.Key, "error", err)
		}
	})
}
