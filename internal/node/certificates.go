package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/mail"
	"net/url"
	"slices"
	"strings"

	"example.com/halfway/internal/certs"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/textfile"
	"example.com/halfway/internal/wire"
)

// TLSConfig says where public certificates come from.
type TLSConfig struct {
	CertFile, KeyFile string

	ACMEEmail     string
	ACMEDirectory string
	ACMECAFile    string
	ACMEHTTP      string // an address for the HTTP challenge
}

// certificates chooses the one that a client can trust. files and acme may be nil.
type certificates struct {
	node  *Node
	own   func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	files *certs.Files
	acme  *certs.ACME
}

func (n *Node) wireCertificates(ctx context.Context) (err error) {
	config, c := n.config.TLS, &certificates{node: n, own: n.port.TLS.GetCertificate}
	n.port.TLS.GetCertificate = c.choose
	if (config.CertFile == "") != (config.KeyFile == "") {
		return fault.New(fault.Invalid, "--tls-cert and --tls-key go together; name the same file twice if it holds both")
	}
	if config.CertFile != "" {
		if c.files, err = certs.OpenFiles(config.CertFile, config.KeyFile); err != nil {
			return err
		}
		n.spawn(func(ctx context.Context) { c.files.Follow(ctx, n.log) })
		if leaf := c.files.Certificate().Leaf; c.inFiles(n.hosts[0].name) == nil {
			n.log.Warn("--tls-cert does not cover the first --host, which gets the node's own CA's", "host", n.hosts[0].name, "covered", leaf.DNSNames)
		}
	}
	if config.ACMEEmail == "" {
		if config.ACMEHTTP != "" || config.ACMECAFile != "" {
			return fault.New(fault.Invalid, "--acme-http and --acme-ca need --acme EMAIL")
		}
		return nil
	}
	return c.startACME(ctx, config)
}

func (c *certificates) startACME(ctx context.Context, flags TLSConfig) error {
	n := c.node
	if address, err := mail.ParseAddress(flags.ACMEEmail); err != nil || address.Address != flags.ACMEEmail {
		return fault.New(fault.Invalid, "--acme %q is not an email address; give the one that the certificate authority may write to", flags.ACMEEmail)
	}
	if at, err := url.Parse(flags.ACMEDirectory); err != nil || at.Scheme != "https" || at.Host == "" {
		return fault.New(fault.Invalid, "--acme-directory %q is not an https:// URL", flags.ACMEDirectory)
	}
	if !slices.ContainsFunc(n.gate.Hosts, func(name string) bool { return certs.Qualifies(flags.ACMEDirectory, name) }) {
		return fault.New(fault.Invalid, "--acme needs a public host name; pass one such as --host relay.example.com")
	}
	config := certs.ACMEConfig{Email: flags.ACMEEmail, Directory: flags.ACMEDirectory, Store: n.directory, TLS: addressOf(n.listeners[0]), InUse: c.needsACME, Log: n.log}
	if flags.ACMECAFile != "" {
		roots, err := textfile.ReadRoots(flags.ACMECAFile)
		if err != nil {
			return fault.New(fault.Invalid, "--acme-ca: %w", err)
		}
		config.Roots = roots
	}
	var plain net.Listener
	if flags.ACMEHTTP != "" {
		var err error
		if plain, err = new(net.ListenConfig).Listen(ctx, "tcp", flags.ACMEHTTP); err != nil {
			return fault.New(fault.Invalid, "%w; pass another HOST:PORT to --acme-http", err)
		}
		config.HTTP = addressOf(plain)
	}
	c.acme = certs.NewACME(config)
	n.spawn(c.acme.Run)
	if plain != nil {
		n.runServer(plain, &http.Server{Handler: c.acme.ChallengeHandler(http.HandlerFunc(c.redirect)), ConnState: port.Seat(n.public.callers)})
	}
	n.port.TLS.NextProtos = append(n.port.TLS.NextProtos, certs.ChallengeProtocol)
	if n.port.Other == nil {
		n.port.Other = map[string]func(*tls.Conn){}
	}
	n.port.Other[certs.ChallengeProtocol] = func(conn *tls.Conn) { _ = conn.Close() }
	for _, name := range n.gate.Hosts {
		c.acme.Want(name) // the port is bound, so the authority's connections wait for it
	}
	return nil
}

// inUse reports whether a host name is the node's, a namespace's or an endpoint's.
func (c *certificates) inUse(name string) bool {
	return c.node.ownsHost(name) || c.node.servesDomain(name)
}

func (c *certificates) needsACME(name string) bool { return c.inUse(name) && c.inFiles(name) == nil }

func (c *certificates) inFiles(name string) *tls.Certificate {
	if c.files != nil {
		if certificate := c.files.Certificate(); certificate.Leaf.VerifyHostname(name) == nil {
			return certificate
		}
	}
	return nil
}

func (c *certificates) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	n, name := c.node, wire.HostOnly(hello.ServerName)
	if c.acme != nil && slices.Equal(hello.SupportedProtos, []string{certs.ChallengeProtocol}) {
		return c.acme.Challenge(hello)
	}
	// Azure's Go SDK checks the certificate against "name:port", which only the own CA issues.
	if (c.files != nil || c.acme != nil) && !strings.Contains(hello.ServerName, ":") && !wire.Trusts(hello, n.api.CA.String()) {
		if certificate := c.public(hello, name); certificate != nil {
			return certificate, nil
		}
	}
	if _, known := n.relay.rendezvous.AtDomain(name); known {
		return n.issue(name)
	}
	return c.own(hello)
}

func (c *certificates) public(hello *tls.ClientHelloInfo, name string) *tls.Certificate {
	if name == "" {
		// A client that dials an address sends no name.
		return cmp.Or(c.inFiles(wire.HostOnly(hello.Conn.LocalAddr().String())), c.inFiles(c.node.firstAddress()))
	}
	if certificate := c.inFiles(name); certificate != nil || c.acme == nil {
		return certificate
	}
	return c.acme.Certificate(hello.Context(), name)
}

// firstAddress returns the first --host that is an IP address, or "".
func (n *Node) firstAddress() string {
	for _, h := range n.hosts {
		if net.ParseIP(h.name) != nil {
			return h.name
		}
	}
	return ""
}

// redirect sends a caller of the challenges' plain port to the node's own.
func (c *certificates) redirect(w http.ResponseWriter, r *http.Request) {
	name := wire.HostOnly(r.Host)
	if !c.inUse(name) {
		http.NotFound(w, r)
		return
	}
	to := url.URL{Scheme: "https", Host: strings.TrimSuffix(host{name, c.node.hosts[0].port}.String(), ":443"), Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	w.Header().Set("Connection", "close")
	http.Redirect(w, r, to.String(), http.StatusPermanentRedirect)
}
