package pgstore

import (
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/pki"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed/assert"
)

func TestARemoteServerIsVerifiedUnlessTheURLSaysOtherwise(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	for url, want := range map[string]bool{
		"postgres://u@db.example/d": true, "postgres://u@192.0.2.1/d?application_name=a": true, "postgres://u@localhost,db.example/d": true,
		"postgres://u@db.example/d?sslmode=require": false, "postgres://u@localhost/d": false, "postgres://u@[::1]:5432/d": false, "postgres:///d?host=/run/postgresql": false,
	} {
		hardened, _ := harden(url)
		config, err := configure(hardened)
		if err != nil {
			t.Fatal(err)
		}
		if tls := config.ConnConfig.TLSConfig; (tls != nil && !tls.InsecureSkipVerify) != want {
			t.Errorf("%s became %s", url, hardened)
		}
	}
}

func TestOverTLS(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	const remote = "0.0.0.0" // counts as another machine, and leads to this one
	server := pgtest.Start(t)
	url := strings.NewReplacer("127.0.0.1", remote, "?sslmode=disable", "").Replace(server.NewDatabase())
	authority := assert.Must(pki.Open(t.Context(), directorytest.Open(t, directorytest.Store(t), false)))(t)
	trusting := url + "?sslrootcert=" + server.WriteFile("ca.pem", authority.PEM())
	certify := func(host string) {
		issued := assert.Must(authority.Issue(host))(t)
		key := assert.Must(x509.MarshalPKCS8PrivateKey(issued.PrivateKey))(t)
		file := server.WriteFile("server.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Certificate[0]}))+
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		server.Restart("ssl=on", "ssl_cert_file="+file, "ssl_key_file="+file)
	}
	refused := func(url, why string) {
		_, err := Open(t.Context(), url, Options{})
		if err == nil {
			t.Fatalf("opened despite: %s", why)
		}
		assert.Contains(t, err.Error(), why, "sslrootcert=FILE")
	}

	refused(trusting, "server refused TLS")
	certify("192.0.2.1")
	refused(trusting, "certificate is valid for")
	certify(remote)
	refused(url, "unknown authority")
	s := open(t, trusting, Options{})
	var encrypted bool
	assert.OK(t, s.pool.QueryRow(t.Context(), "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()").Scan(&encrypted))
	assert.Same(t, "encrypted", encrypted, true)
	assert.OK(t, put(t, s, "k", make([]byte, 1<<20)))
	assert.Same(t, "the value's size", len(assert.Must(s.Get(t.Context(), []byte("k")))(t)), 1<<20)
}
