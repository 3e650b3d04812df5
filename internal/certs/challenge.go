package certs

import (
	"crypto/tls"
	"errors"
	"net/http"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"example.com/halfway/internal/wire"
)

// ChallengeProtocol is the ALPN name with which an authority checks a host name.
const ChallengeProtocol = "acme-tls/1"

// answers finds the challenges that any node of the cluster has been set. After a
// failure certmagic tries Let's Encrypt's staging authority first, and stores that
// challenge where the configuration which ordered the certificate never looks.
type answers struct {
	overTLS  *certmagic.Config
	overHTTP *certmagic.ACMEIssuer
}

// newAnswers takes the authorities' directories, of which some may be "". It orders nothing.
func newAnswers(cache *certmagic.Cache, store *storage, log *zap.Logger, directories ...string) *answers {
	a := &answers{overTLS: certmagic.New(cache, certmagic.Config{Storage: store, Logger: log, Issuers: []certmagic.Issuer{}})}
	for _, directory := range directories {
		if directory != "" {
			a.overHTTP = certmagic.NewACMEIssuer(a.overTLS, certmagic.ACMEIssuer{CA: directory, Logger: log}) // each looks under all
			a.overTLS.Issuers = append(a.overTLS.Issuers, a.overHTTP)
		}
	}
	return a
}

// Challenge answers a handshake that offers only ChallengeProtocol, for any node of the cluster.
func (a *ACME) Challenge(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if !a.config.InUse(hello.ServerName) {
		return nil, errors.New("an ACME challenge for a name that is not in use")
	}
	return a.answers.overTLS.GetCertificate(hello)
}

// ChallengeHandler answers the authority's HTTP requests likewise, and leaves the rest to other.
func (a *ACME) ChallengeHandler(other http.Handler) http.Handler {
	challenges := a.answers.overHTTP.HTTPChallengeHandler(other)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.config.InUse(wire.HostOnly(r.Host)) {
			challenges.ServeHTTP(w, r)
		} else {
			other.ServeHTTP(w, r)
		}
	})
}
