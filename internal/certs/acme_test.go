package certs

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/caddyserver/certmagic"

	"example.com/halfway/internal/testbed/assert"
)

// newIdleACME is set up for Let's Encrypt, and is never asked for a certificate.
func newIdleACME(t *testing.T, store *storage, log *slog.Logger) *ACME {
	address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}
	a := NewACME(ACMEConfig{Directory: DefaultDirectory, Store: store.directory, TLS: address, HTTP: address, InUse: func(string) bool { return true }, Log: log})
	t.Cleanup(a.cache.Stop)
	return a
}

func askForChallenge(a *ACME, name string) error {
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		defer far.Close()
		_ = tls.Server(far, &tls.Config{GetCertificate: a.Challenge, NextProtos: []string{ChallengeProtocol}}).Handshake()
	}()
	return tls.Client(near, &tls.Config{ServerName: name, NextProtos: []string{ChallengeProtocol}, InsecureSkipVerify: true}).Handshake()
}

func TestANodeAnswersAnothersChallengeFromEitherAuthority(t *testing.T) {
	ordering, other := twoNodes(t)
	answering := newIdleACME(t, other, slog.New(slog.DiscardHandler))
	for name, directory := range map[string]string{"first.example.com": certmagic.LetsEncryptProductionCA, "retry.example.com": certmagic.LetsEncryptStagingCA} {
		// As certmagic stores it.
		key := "acme/" + (&certmagic.ACMEIssuer{CA: directory}).IssuerKey() + "/challenge_tokens/" + name + ".json"
		assert.OK(t, ordering.Store(t.Context(), key, []byte(`{"token": "t", "keyAuthorization": "t.proof", "identifier": {"type": "dns", "value": "`+name+`"}}`)))

		answer := httptest.NewRecorder()
		answering.ChallengeHandler(http.NotFoundHandler()).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "http://"+name+"/.well-known/acme-challenge/t", nil))
		assert.Equal(t, "the answer for "+name, answer.Body.String(), "t.proof")
		assert.OK(t, askForChallenge(answering, name))
	}
}

func TestStrangersCannotFillTheLog(t *testing.T) {
	store, _ := twoNodes(t)
	var log strings.Builder
	a := newIdleACME(t, store, slog.New(slog.NewTextHandler(&log, nil)))
	for range 100 {
		if askForChallenge(a, "relay.example.com") == nil {
			t.Fatal("there is no challenge, and the handshake succeeded")
		}
	}
	assert.Equal(t, "the lines logged", strings.Count(log.String(), "\n"), 10)
}

func TestWhichNamesQualify(t *testing.T) {
	for name, want := range map[string][2]bool{
		"relay.example.com": {true, true}, "relay.internal": {false, true}, "relay": {false, true},
		"localhost": {}, "team.localhost": {}, "192.0.2.1": {}, "::1": {},
	} {
		assert.Equal(t, name+" at Let's Encrypt and at a private authority", [2]bool{Qualifies(DefaultDirectory, name), Qualifies("https://ca.internal/", name)}, want)
	}
}
