// Package client reaches names in Halfway's tree from behind any firewall.
//
// Dial gives a net.Conn, DialContext plugs into http.Transport, and Forward serves
// a local port as `halfway connect` does.
package client

import (
	"context"
	"net"
	"slices"
	"strings"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// Errors for errors.Is.
const (
	// ErrWrongKey: the key is unknown or revoked. ErrExpired and ErrForbidden are
	// for one that has run out, or lacks the right or the path. A listener whose key
	// is not the pinned one is ErrForbidden too.
	ErrWrongKey  = fault.Unauthorized
	ErrExpired   = fault.Expired
	ErrForbidden = fault.Forbidden
	// ErrNoListener: nobody serves the name.
	ErrNoListener = fault.NoListener
	// ErrTargetRefused: the listener cannot connect to its target.
	ErrTargetRefused = fault.TargetRefused
	// ErrUnavailable: the node or the listener is out of reach. Try again.
	ErrUnavailable = fault.Unavailable
)

// Client is safe for concurrent use. It keeps one control channel, and links to
// the names that are in use.
type Client struct {
	settings
	consumer *agent.Consumer
	release  func()
	backlog  datagram.Backlog
}

// New returns a client. It connects in the background, and reconnects by itself.
func New(c credentials.Credentials, options ...Option) (_ *Client, err error) {
	client := &Client{settings: newSettings(options), release: func() {}}
	pins := make([]sas.Fingerprint, len(client.pins))
	for i, pin := range client.pins {
		if pins[i], err = sas.ParseFingerprint(pin); err != nil {
			return nil, err
		}
	}
	if client.session == nil {
		if client.session, err = agent.Connect(c, client.log); err != nil {
			return nil, err
		}
		client.release = client.session.Close
	}
	client.consumer = agent.NewConsumer(client.session.End(client.link), pins)
	return client, nil
}

// Dial connects to the listener at path, and returns once the connection has
// reached its target. The connection has CloseWrite, and outlives ctx.
func (c *Client) Dial(ctx context.Context, path string) (net.Conn, error) {
	stream, err := c.open(ctx, path, wire.PurposePayload)
	if err != nil {
		return nil, err
	}
	return stream, nil
}

// DialPacket starts a flow to the UDP endpoint at path. As with a connected UDP
// socket, each Write sends one datagram, or drops it if too many are waiting, and
// each Read returns one.
func (c *Client) DialPacket(ctx context.Context, path string) (net.Conn, error) {
	stream, err := c.open(ctx, path, wire.PurposeDatagrams)
	if err != nil {
		return nil, err
	}
	return datagram.NewConn(stream, &c.backlog), nil
}

func (c *Client) open(ctx context.Context, path string, purpose wire.Purpose) (*relay.Stream, error) {
	name, err := names.Parse(path)
	if err != nil {
		return nil, err
	}
	return c.consumer.Open(ctx, name, wire.StreamHeader{Purpose: purpose, Confirm: true})
}

// DialContext is Dial for http.Transport and the like. It takes the host as a path
// in the order of DNS, so http://api.office/ reaches office/api. The port is ignored.
// For the network "udp" it is DialPacket.
func (c *Client) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return c.Dialer(PathOfHost(address))(ctx, network, address)
}

// Dialer returns a DialContext function that always reaches path, whatever the address.
func (c *Client) Dialer(path string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		if strings.HasPrefix(network, "udp") {
			return c.DialPacket(ctx, path)
		}
		return c.Dial(ctx, path)
	}
}

// PathOfHost turns api.office, with or without a port, into office/api. A host
// that has a slash is a path already.
func PathOfHost(host string) string {
	if host = wire.HostOnly(host); strings.Contains(host, "/") {
		return host
	}
	labels := strings.Split(host, ".")
	slices.Reverse(labels)
	return strings.Join(labels, "/")
}

// Done is closed when the client has been closed, or its key refused.
func (c *Client) Done() <-chan struct{} { return c.session.Context().Done() }

// Err is nil until Done is closed, and then net.ErrClosed or the refusal.
func (c *Client) Err() error { return context.Cause(c.session.Context()) }

// Close delivers what has been written, waiting a few seconds at most, and resets
// the connections that are still open.
func (c *Client) Close() error {
	c.consumer.Close(context.Background())
	c.release()
	return nil
}

// Shutdown is Close, after waiting until the open connections end or ctx does.
func (c *Client) Shutdown(ctx context.Context) {
	c.consumer.Idle(ctx)
	c.consumer.Close(ctx)
	c.release()
}
