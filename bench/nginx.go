package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"slices"
)

// startNginx serves TLS in front of upstream.
func startNginx(b *Bench, sites tunnelSites, path httpPath, upstream string) httpFront {
	identity, trust := loopbackIdentity(b)
	address := b.FreeAddress().String()
	pid := b.Start(commandAt(sites.relay, "nginx", "-e", "stderr", "-p", b.TempDir(), "-c", b.WriteFile("nginx.conf", fmt.Sprintf(`
daemon off; pid pid; worker_processes auto;
events { worker_connections 4096; }
http {
  access_log off; client_max_body_size 0; proxy_request_buffering off; proxy_max_temp_file_size 0;
  keepalive_requests 10000000;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  upstream tunnel { server %s; keepalive 640; keepalive_timeout 500ms; keepalive_requests 10000000; }
  server {
    listen %s ssl http2; ssl_protocols TLSv1.3; ssl_certificate %s; ssl_certificate_key %[3]s;
    location / { proxy_pass http://tunnel; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }
}`, upstream, address, identity))))
	b.awaitPortVia(path.dial, address)
	return httpFront{path, "https://" + address + "/", trust, []int{pid}}
}

// loopbackIdentity returns a file with a certificate and its key, and how to trust it.
func loopbackIdentity(b *Bench) (string, *tls.Config) {
	lender := httptest.NewTLSServer(nil) // of a certificate for loopback
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	b.Must(err)
	identity := b.WriteFile("identity.pem", string(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	return identity, &tls.Config{RootCAs: roots}
}
