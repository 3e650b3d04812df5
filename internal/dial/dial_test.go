package dial

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/sas"
)

// skewedNode is a stand-in whose clock is ahead of this machine's by skew.
func skewedNode(t *testing.T, skew time.Duration) credentials.Credentials {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(skew - 48*time.Hour), NotAfter: time.Now().Add(skew + 90*24*time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now := time.Now().Add(skew)
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		if token, err := sas.ParseToken(r.Header.Get("ServiceBusAuthorization")); err != nil || now.After(token.Expires) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.Copy(w, r.Body)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return credentials.Credentials{
		Secret: sas.Connection{Host: server.Listener.Addr().String(), KeyName: "k", Secret: "s"}.Encode(),
		CA:     string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
	}
}

func callEcho(t *testing.T, c credentials.Credentials) error {
	node, err := New(c)
	if err != nil {
		return err
	}
	defer node.Close()
	got, err := Call[string](t.Context(), node, http.MethodPost, "/", "body")
	if err == nil && got != "body" {
		t.Errorf("the body arrived as %q", got)
	}
	return err
}

func TestWrongClockConnectsOrIsNamed(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for skew, want := range map[time.Duration]string{
		20 * time.Minute: "", -20 * time.Minute: "", 24 * time.Hour: "",
		year: "clock is at least 8712h0m0s behind", -year: "clock is at least 6600h0m0s ahead",
	} {
		if err := callEcho(t, skewedNode(t, skew)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", skew, err)
		}
	}
}

func TestTrust(t *testing.T) {
	c := skewedNode(t, 0)
	indented := c
	indented.CA = "Our CA:\r\n  " + strings.ReplaceAll(c.CA, "\n", " \r\n  ")
	if err := callEcho(t, indented); err != nil {
		t.Errorf("a CA file as people save it: %v", err)
	}
	connection, _ := sas.ParseConnection(c.Secret)
	for name, wrong := range map[string]credentials.Credentials{
		"no CA":                 {Secret: c.Secret},
		"another CA":            {Secret: c.Secret, CA: skewedNode(t, 0).CA},
		"another node's invite": {Secret: sas.Invite{Connection: connection}.Encode()},
	} {
		if err := callEcho(t, wrong); !errors.Is(err, ErrUntrusted) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestACAFileMayHaveAnyLineEnds(t *testing.T) {
	clean := skewedNode(t, 0)
	for _, lineEnd := range []string{"\r\n", "\r", "\n\t"} {
		saved := clean
		saved.CA = strings.ReplaceAll(clean.CA, "\n", lineEnd)
		if err := callEcho(t, saved); err != nil {
			t.Errorf("with %q: %v", lineEnd, err)
		}
	}
}
