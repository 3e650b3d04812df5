// Package pki is the node's own certificate authority.
package pki

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/sas"
)

const (
	authorityLife = 50 * 365 * 24 * time.Hour // invites pin it, so it must outlast them
	leafLife      = 90 * 24 * time.Hour
	renewBefore   = leafLife * 2 / 3
	backdate      = 48 * time.Hour // for clients whose clock is behind
	maxCached     = 16 << 10       // past that, the cache starts afresh

	authorityTable directory.Table[stored] = "ca/"
)

type stored struct {
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"` // PKCS #8
}

// Authority issues certificates. It is safe for concurrent use.
type Authority struct {
	certificate *x509.Certificate
	key         crypto.Signer

	mu     sync.Mutex
	issued map[string]*tls.Certificate // by their names
}

// Open loads the authority from the directory, making it on first use.
func Open(ctx context.Context, d *directory.Directory) (*Authority, error) {
	err := d.Update(ctx, func(tx *directory.Tx) error {
		if authorityTable.Get(&tx.State, "") != nil {
			return nil
		}
		made, err := generate()
		authorityTable.Put(tx, "", made)
		return err
	})
	if err != nil {
		return nil, err
	}
	record := authorityTable.Get(d.State(), "")
	certificate, err := x509.ParseCertificate(record.Certificate)
	if err != nil {
		return nil, fmt.Errorf("the stored CA is damaged: %w", err)
	}
	key, err := x509.ParsePKCS8PrivateKey(record.Key)
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("the stored CA's key is damaged: %w", err)
	}
	return &Authority{certificate: certificate, key: signer, issued: map[string]*tls.Certificate{}}, nil
}

func generate() (made stored, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return stored{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Halfway CA " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-backdate), NotAfter: time.Now().Add(authorityLife),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	if made.Certificate, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key); err != nil {
		return stored{}, err
	}
	made.Key, err = x509.MarshalPKCS8PrivateKey(key)
	return made, err
}

// Certificate returns the authority's own certificate.
func (a *Authority) Certificate() *x509.Certificate { return a.certificate }

// PEM returns the authority's certificate as clients load it.
func (a *Authority) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw}))
}

// Fingerprint is what an invite pins.
func (a *Authority) Fingerprint() sas.Fingerprint { return sas.FingerprintOf(a.certificate) }

// Issue returns a server certificate for the host names and addresses: the same
// one each time, until it is due for renewal.
func (a *Authority) Issue(hosts ...string) (*tls.Certificate, error) {
	return a.issue(hosts, x509.ExtKeyUsageServerAuth)
}

// IssueMutual is Issue for a certificate that also authenticates a client.
func (a *Authority) IssueMutual(hosts ...string) (*tls.Certificate, error) {
	return a.issue(hosts, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
}

func (a *Authority) issue(hosts []string, usages ...x509.ExtKeyUsage) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, cacheKey := time.Now(), fmt.Sprint(len(usages), strings.Join(hosts, " "))
	if c := a.issued[cacheKey]; c != nil && now.After(c.Leaf.NotBefore) && c.Leaf.NotAfter.Sub(now) > renewBefore {
		return c, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Halfway node"},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(leafLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: usages,
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	if len(a.issued) >= maxCached {
		clear(a.issued)
	}
	// The chain includes the authority, which is how an invite's holder gets it.
	a.issued[cacheKey] = &tls.Certificate{Certificate: [][]byte{der, a.certificate.Raw}, PrivateKey: key, Leaf: leaf}
	return a.issued[cacheKey], nil
}
