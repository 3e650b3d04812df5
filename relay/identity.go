package relay

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/sas"
)

// Identity is the key with which an agent proves itself to its peers.
type Identity struct {
	key         ed25519.PrivateKey
	certificate tls.Certificate
}

// NewIdentity makes a fresh one.
func NewIdentity() *Identity {
	_, key, _ := ed25519.GenerateKey(rand.Reader) // never fails
	return identityOf(key)
}

func identityOf(key ed25519.PrivateKey) *Identity {
	// Only the key is checked, so the dates cannot trouble a machine without a clock.
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err) // a fixed template and a valid key
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		panic(err)
	}
	return &Identity{key, tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}}
}

// ParseIdentity reads what PEM writes.
func ParseIdentity(text string) (*Identity, error) {
	if block, _ := pem.Decode([]byte(text)); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return identityOf(key), nil
		}
	}
	return nil, fault.New(fault.Invalid, "it holds no Ed25519 key in PEM; remove the file to have a new one made")
}

// PEM returns the private key, for keeping.
func (i *Identity) PEM() string {
	der, _ := x509.MarshalPKCS8PrivateKey(i.key) // supports this type
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// Fingerprint is what peers pin.
func (i *Identity) Fingerprint() sas.Fingerprint { return sas.FingerprintOf(i.certificate.Leaf) }

// TLS returns a configuration, for either side, that admits only peer's key.
func (i *Identity) TLS(peer sas.Fingerprint) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{i.certificate},
		ClientAuth:   tls.RequireAnyClientCert,

		InsecureSkipVerify: true, // there is no chain: the key itself is pinned
		VerifyConnection: func(state tls.ConnectionState) error {
			if got := sas.FingerprintOf(state.PeerCertificates[0]); got != peer {
				return fault.New(fault.Forbidden, "the other end has the key %s, not %s", got, peer)
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}
