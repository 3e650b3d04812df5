package dial

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/textfile"
	"example.com/halfway/internal/wire"
)

// ErrUntrusted is in the chain of every error about the node's certificate.
var ErrUntrusted = errors.New("the node's certificate is not trusted")

// maxAnnounced keeps a whole bundle of public roots out of the handshake.
const maxAnnounced = 4

type trust struct {
	roots     *x509.CertPool // nil means the system's
	pinned    *sas.Fingerprint
	protocols []string
}

func newTrust(caPEM string, pinned *sas.Fingerprint) (trust, error) {
	t := trust{pinned: pinned, protocols: []string{"http/1.1"}}
	if pinned != nil {
		t.protocols = append(t.protocols, wire.TrustProtocol(pinned.String()))
	}
	if caPEM == "" {
		return t, nil
	}
	for block, rest := pem.Decode(textfile.TidyPEM(caPEM)); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			if t.roots == nil {
				t.roots = x509.NewCertPool()
			}
			if t.roots.AddCert(cert); len(t.protocols) <= maxAnnounced {
				t.protocols = append(t.protocols, wire.TrustProtocol(sas.FingerprintOf(cert).String()))
			}
		}
	}
	if t.roots == nil {
		return t, fault.New(fault.Invalid, "the CA file holds no PEM certificate; copy ca.pem from the node's data folder")
	}
	return t, nil
}

func (t trust) config(host string) *tls.Config {
	return &tls.Config{
		ServerName: host, NextProtos: t.protocols, MinVersion: tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection does it, with a root that may arrive in the chain
		VerifyConnection:   func(state tls.ConnectionState) error { return t.verify(host, state.PeerCertificates) },
	}
}

func (t trust) verify(host string, chain []*x509.Certificate) error {
	options := x509.VerifyOptions{DNSName: host, Roots: t.roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
		if t.pinned != nil && sas.FingerprintOf(cert) == *t.pinned {
			options.Roots = x509.NewCertPool()
			options.Roots.AddCert(cert)
		}
	}
	_, err := chain[0].Verify(options)
	if err == nil {
		return nil
	}
	remedy := "log in with an invite from this node, or set HALFWAY_CA to its ca.pem"
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
		remedy = "start the node with --host " + host
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		remedy = clockRemedy(invalid.Cert)
	}
	return fmt.Errorf("%w (%w); %s", ErrUntrusted, err, remedy)
}

func clockRemedy(cert *x509.Certificate) string {
	offset, direction := time.Until(cert.NotBefore), "behind"
	if offset < 0 {
		offset, direction = time.Since(cert.NotAfter), "ahead"
	}
	return fmt.Sprintf("if it is in date, this machine's clock is at least %s %s: set the clock", offset.Round(time.Minute), direction)
}
