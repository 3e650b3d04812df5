package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/socket"
)

// The ALPN names under which nodes speak to each other, on their ordinary port.
const (
	ProtocolHTTP = "halfway-node/1"
	ProtocolAMQP = "halfway-node-amqp/1"
)

const (
	dialTimeout = 2 * time.Second
	// nodeDomain follows a node's id in its certificate. No real host has it.
	nodeDomain = ".node.halfway.invalid"
)

// errNotReached marks a failure before anything was sent, so that trying again is safe.
var errNotReached = errors.New("cannot reach another node")

// peers is this node's connections to the others.
type peers struct {
	cluster    *Cluster
	roots      *x509.CertPool
	transport  *http.Transport
	buffers    socket.ProxyBuffers
	complaints rate.Sometimes

	mu    sync.Mutex
	conns map[*peerConn]struct{}
}

type peerConn struct {
	net.Conn
	node  string
	peers *peers
}

func (c *peerConn) Close() error {
	c.peers.mu.Lock()
	delete(c.peers.conns, c)
	c.peers.mu.Unlock()
	return c.Conn.Close()
}

func (c *peerConn) CloseWrite() error { return socket.CloseWrite(c.Conn) }

func newPeers(c *Cluster) *peers {
	p := &peers{cluster: c, roots: x509.NewCertPool(), complaints: rate.Sometimes{Interval: time.Minute}, conns: map[*peerConn]struct{}{}}
	p.roots.AddCert(c.Authority.Certificate())
	const bufferSize = 32 << 10
	p.transport = &http.Transport{
		DialTLSContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			node, _, _ := strings.Cut(address, ":")
			return c.Secure(ctx, node, ProtocolHTTP)
		},
		MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true,
		ReadBufferSize: bufferSize, WriteBufferSize: bufferSize,
	}
	return p
}

// cut ends what waits on a node that has been evicted, which may only be frozen.
func (p *peers) cut(node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		if conn.node == node {
			_ = conn.Conn.Close()
		}
	}
}

func (p *peers) close() { p.transport.CloseIdleConnections() }

// notReached keeps the cause for the log, since the caller may be a tenant.
func (p *peers) notReached(node string, cause error) error {
	if !errors.Is(cause, context.Canceled) {
		p.complaints.Do(func() {
			p.cluster.Log.Warn("cannot reach another node; if it is running, check its --advertise and the firewall", "node", node, "error", cause)
		})
	}
	return fault.New(fault.Unavailable, "%w; try again, and if it lasts, see: halfway node list", errNotReached)
}

func (p *peers) answers(ctx context.Context, node string) bool {
	conn, err := p.cluster.Secure(ctx, node, ProtocolHTTP)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func (p *peers) certificate() (*tls.Certificate, error) {
	return p.cluster.Authority.IssueMutual(strings.ToLower(p.cluster.Self.ID) + nodeDomain)
}

// Dial connects to another node's port, without TLS.
func (c *Cluster) Dial(ctx context.Context, node string) (net.Conn, error) {
	member := c.member(node)
	if member == nil && c.Directory.Refresh(ctx, nil) {
		member = c.member(node)
	}
	// A node at this one's own address is its predecessor.
	if member == nil || member.Address == c.Self.Address {
		return nil, fault.New(fault.Unavailable, "%w: it has stopped; try again", errNotReached)
	}
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", member.Address)
	if err != nil {
		return nil, c.peers.notReached(node, err)
	}
	return conn, nil
}

// Secure is Dial with TLS in which both nodes prove themselves. The connection is
// cut if that node is evicted.
func (c *Cluster) Secure(ctx context.Context, node, protocol string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	plain, err := c.Dial(ctx, node)
	if err != nil {
		return nil, err
	}
	tracked := &peerConn{socket.Fast(plain), node, c.peers}
	c.peers.mu.Lock()
	c.peers.conns[tracked] = struct{}{}
	c.peers.mu.Unlock()
	conn := tls.Client(tracked, &tls.Config{
		MinVersion: tls.VersionTLS13, RootCAs: c.peers.roots, ServerName: strings.ToLower(node) + nodeDomain, NextProtos: []string{protocol},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.peers.certificate() },
	})
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = tracked.Close()
		return nil, c.peers.notReached(node, err)
	}
	return conn, nil
}

// ConfigForPeer is for tls.Config.GetConfigForClient. Only nodes have certificates
// of the CA that may authenticate a client.
func (c *Cluster) ConfigForPeer(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	protocols := []string{ProtocolHTTP, ProtocolAMQP}
	if !c.Shared || !slices.ContainsFunc(hello.SupportedProtos, func(offered string) bool { return slices.Contains(protocols, offered) }) {
		return nil, nil
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: protocols, SessionTicketsDisabled: true,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: c.peers.roots,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.peers.certificate() },
	}, nil
}
