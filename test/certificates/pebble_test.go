package certificates

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/miekg/dns"

	"example.com/halfway/internal/testbed/assert"
)

func TestMain(m *testing.M) {
	// Pebble otherwise sleeps and refuses at random.
	for name, value := range map[string]string{"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"} {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

// authority is Pebble, Let's Encrypt's server for tests, with a DNS in which every
// name is 127.0.0.1.
type authority struct {
	flags []string // for serve
	roots *x509.CertPool

	mu    sync.Mutex
	asked []string // the names that it has looked up
}

// startAuthority checks challenges at those ports of loopback.
func startAuthority(t *testing.T, httpPort, tlsPort int) *authority {
	return startAuthorityOf(t, httpPort, tlsPort, ca.Profile{})
}

func startAuthorityOf(t *testing.T, httpPort, tlsPort int, profile ca.Profile) *authority {
	a := &authority{roots: x509.NewCertPool()}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.OK(t, err)
	resolver := &dns.Server{Listener: listener, Handler: a}
	go func() { _ = resolver.ActivateAndServe() }()
	t.Cleanup(func() { _ = listener.Close() })

	quiet, store := log.New(io.Discard, "", 0), db.NewMemoryStore()
	issuer := ca.New(quiet, store, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": profile})
	front := wfe.New(quiet, store, va.New(quiet, httpPort, tlsPort, true, listener.Addr().String(), store), issuer, nil, true, false, 1, 1)
	server := httptest.NewTLSServer(front.Handler())
	t.Cleanup(server.Close)
	a.roots.AddCert(issuer.GetRootCert(0).Cert)
	trust := filepath.Join(t.TempDir(), "pebble.pem")
	assert.OK(t, os.WriteFile(trust, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	a.flags = []string{"--acme", "admin@example.com", "--acme-directory", server.URL + wfe.DirectoryPath, "--acme-ca", trust}
	return a
}

func (a *authority) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply, question := new(dns.Msg).SetReply(query), query.Question[0]
	if question.Qtype == dns.TypeA {
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(127, 0, 0, 1)}}
		a.mu.Lock()
		a.asked = append(a.asked, question.Name)
		a.mu.Unlock()
	}
	_ = w.WriteMsg(reply)
}

func (a *authority) checked() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(a.asked)))
}
