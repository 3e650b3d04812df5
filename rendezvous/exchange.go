package rendezvous

import (
	"context"
	"net"
	"time"

	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// Exchange lets the node be an end of links in one namespace, as an agent's
// control channel does for the agent. It authorises nothing: front ends do.
type Exchange struct {
	service   *Service
	namespace string
}

// Exchange returns the node's own way into a namespace.
func (s *Service) Exchange(namespace string) Exchange { return Exchange{s, namespace} }

// Resolve returns the listeners at path, and a channel that closes when they change.
func (e Exchange) Resolve(ctx context.Context, path names.Path) (wire.Endpoint, <-chan struct{}, error) {
	changed := make(chan struct{})
	context.AfterFunc(ctx, e.service.Watch(e.namespace, path, func() { close(changed) }))
	endpoint, err := e.service.Resolve(ctx, e.namespace, path)
	return endpoint, changed, err
}

// Introduce returns a pipe to a listener.
func (e Exchange) Introduce(ctx context.Context, path names.Path, instance string, self sas.Fingerprint, _ bool) (net.Conn, relay.Route, error) {
	ticket, err := e.service.Introduce(ctx, e.namespace, path, instance, wire.Peer{Fingerprint: self, Node: true})
	if err != nil {
		return nil, relay.RouteNone, err
	}
	return e.Redeem(ctx, ticket, false)
}

// Redeem returns the pipe that a ticket buys.
func (e Exchange) Redeem(ctx context.Context, ticket wire.Ticket, _ bool) (net.Conn, relay.Route, error) {
	conn, err := e.service.Claim(ctx, ticket)
	return conn, relay.RouteSpliced, err
}

// Doubt does nothing: the node cannot lose itself.
func (Exchange) Doubt(time.Duration) {}

// Guard ends a link when its peer's credential is revoked.
func (e Exchange) Guard(link *relay.Link, credential string, _ time.Duration) (stop func()) {
	if credential == "" {
		return func() {}
	}
	return e.service.Keys.Watch(keys.Grant{Namespace: e.namespace, Credential: credential}, link.Abort)
}
