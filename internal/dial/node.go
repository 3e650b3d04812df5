// Package dial is how agents and the CLI reach a node: through any proxy, trusting
// the right CA, with a fresh token.
package dial

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
)

const (
	connectTimeout = 10 * time.Second
	holderLife     = 10 * time.Minute
)

// Node is the way to one node or cluster. It is safe for concurrent use.
type Node struct {
	connection sas.Connection
	address    string
	namespace  string
	trust      trust
	proxy      proxyFunc
	client     *http.Client

	clockOffset atomic.Int64 // the node's clock less ours, once a token has been refused for it
}

// New checks the credentials and the proxy settings. It dials nothing.
func New(c credentials.Credentials) (_ *Node, err error) {
	n := &Node{namespace: strings.ToLower(c.Namespace)}
	var pinned *sas.Fingerprint
	if sas.IsInvite(c.Secret) {
		var invite sas.Invite
		invite, err = sas.ParseInvite(c.Secret)
		n.connection, pinned = invite.Connection, &invite.CA
	} else {
		n.connection, err = sas.ParseConnection(c.Secret)
	}
	if err != nil {
		return nil, err
	}
	if n.trust, err = newTrust(c.CA, pinned); err != nil {
		return nil, err
	}
	if n.proxy, err = proxyFromEnvironment(); err != nil {
		return nil, err
	}
	if n.address = n.connection.Host; !hasPort(n.address) {
		port := "443"
		if n.connection.Plaintext {
			port = "80"
		}
		n.address = net.JoinHostPort(wire.HostOnly(n.address), port)
	}
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return n.Secure(ctx, address) }
	n.client = &http.Client{
		Transport:     &http.Transport{DialContext: dial, DialTLSContext: dial, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return n, nil
}

func hasPort(address string) bool {
	_, _, err := net.SplitHostPort(address)
	return err == nil
}

// Close releases idle connections.
func (n *Node) Close() { n.client.CloseIdleConnections() }

// Address is the host and port in the credentials.
func (n *Node) Address() string { return n.address }

// KeyName is that of the credentials, or "" if they are a token.
func (n *Node) KeyName() string { return n.connection.KeyName }

// Origin is the start of the node's URLs.
func (n *Node) Origin() string {
	if n.connection.Plaintext {
		return "http://" + n.address
	}
	return "https://" + n.address
}

// Token signs a token for path, which is escaped and starts with a slash.
func (n *Node) Token(path string, life time.Duration) (string, error) {
	if n.connection.Token != "" {
		return "", fault.New(fault.Invalid, "these credentials are a token, and only a key can sign another")
	}
	expires := time.Now().Add(life).Add(time.Duration(n.clockOffset.Load()))
	return sas.Sign("sb://"+n.connection.Host+path, n.connection.KeyName, n.connection.Secret, expires), nil
}

// authorize adds the credentials to a request's header.
func (n *Node) authorize(header http.Header) {
	token, err := n.Token("/"+sas.HolderAudience, holderLife)
	if err != nil {
		token = n.connection.Token
	}
	header.Set("ServiceBusAuthorization", token)
	if n.namespace != "" {
		header.Set(wire.NamespaceHeader, n.namespace)
	}
}

// Secure dials a node at address and completes TLS, unless the credentials ask
// for plaintext.
func (n *Node) Secure(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := n.TCP(ctx, address)
	if err != nil || n.connection.Plaintext {
		return conn, err
	}
	secure := tls.Client(&socket.Gatherer{Conn: socket.Fast(conn)}, n.trust.config(wire.HostOnly(address)))
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fault.New(fault.Unavailable, "TLS with %s failed: %w", address, err)
	}
	return secure, nil
}
