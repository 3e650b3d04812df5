package pki

import (
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/directory/directorytest"
)

func TestCertificatesRenewThemselves(t *testing.T) {
	s := directorytest.Store(t)
	authority, err := Open(t.Context(), directorytest.Open(t, s, false))
	if err != nil {
		t.Fatal(err)
	}
	if again, err := Open(t.Context(), directorytest.Open(t, s, false)); err != nil || again.Fingerprint() != authority.Fingerprint() {
		t.Fatalf("the authority changed at a restart: %v", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority.Certificate())
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now))
		serials := map[string]bool{}
		for range 365 {
			certificate, err := authority.Issue("localhost", "localhost:7443", "::1")
			if err != nil {
				t.Fatal(err)
			}
			serials[certificate.Leaf.SerialNumber.String()] = true
			for _, name := range []string{"localhost:7443", "::1"} {
				if _, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: time.Now().Add(30 * 24 * time.Hour)}); err != nil {
					t.Fatal(err)
				}
			}
			time.Sleep(24 * time.Hour)
		}
		if len(serials) != 13 {
			t.Errorf("%d certificates in a year", len(serials))
		}
	})
}
