package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/wire"
)

const (
	// DefaultDirectory is Let's Encrypt's.
	DefaultDirectory = certmagic.LetsEncryptProductionCA
	// ChallengeProtocol is the ALPN name with which an authority checks a host name.
	ChallengeProtocol = "acme-tls/1"

	// firstWait is how long handshakes wait for a name's first certificate.
	firstWait    = 8 * time.Second
	tidyInterval = time.Minute

	firstRetry, lastRetry = 5 * time.Second, time.Hour

	// expiredGrace is how long a certificate is stored after it has expired.
	expiredGrace = 14 * 24 * time.Hour
)

// ACMEConfig says where certificates come from, and for which names.
type ACMEConfig struct {
	Email     string
	Directory string         // its URL
	Roots     *x509.CertPool // for the authority's own HTTPS; nil means the system's
	Store     *directory.Directory
	// TLS is an address on which the node answers handshakes with Challenge. HTTP,
	// unless nil, is one on which it serves ChallengeHandler.
	TLS, HTTP *net.TCPAddr
	// InUse reports whether a host name should have a certificate.
	InUse func(name string) bool
	Log   *slog.Logger
}

// ACME gets and renews certificates. It is safe for concurrent use.
type ACME struct {
	config  ACMEConfig
	storage *storage
	cache   *certmagic.Cache
	magic   *certmagic.Config
	issuers []*certmagic.ACMEIssuer
	ctx     context.Context
	cancel  context.CancelFunc

	mu      sync.Mutex
	managed map[string]*managedName
}

type managedName struct {
	stop context.CancelFunc
	// waiting ends when the first attempt has, or has taken firstWait.
	waiting     context.Context
	stopWaiting context.CancelFunc
}

// NewACME asks the authority nothing until a name is wanted. Call Run.
func NewACME(config ACMEConfig) *ACME {
	a := &ACME{config: config, storage: newStorage(config.Store), managed: map[string]*managedName{}}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	warnings := zapcore.AddSync(slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn).Writer())
	log := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "}), warnings, zap.WarnLevel))
	a.cache = certmagic.NewCache(certmagic.CacheOptions{
		Logger: log, GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return a.magic, nil },
	})
	a.magic = certmagic.New(a.cache, certmagic.Config{Storage: a.storage, Logger: log, OnEvent: a.noted, OCSP: certmagic.OCSPConfig{DisableStapling: true}})

	// One issuer for each challenge, tried in turn, since they listen at different
	// addresses. certmagic finds each address taken, and leaves the answering to the node.
	add := func(at *net.TCPAddr, overHTTP bool) {
		issuer := certmagic.NewACMEIssuer(a.magic, certmagic.ACMEIssuer{
			CA: config.Directory, Email: config.Email, Agreed: true, TrustedRoots: config.Roots, Logger: log,
			ListenHost: at.IP.String(), AltHTTPPort: at.Port, AltTLSALPNPort: at.Port, DisableHTTPChallenge: !overHTTP, DisableTLSALPNChallenge: overHTTP,
		})
		a.issuers = append(a.issuers, issuer)
	}
	if config.HTTP != nil {
		add(config.HTTP, true)
	}
	add(config.TLS, false)
	a.magic.Issuers = nil
	for _, issuer := range a.issuers {
		a.magic.Issuers = append(a.magic.Issuers, issuer)
	}
	return a
}

// Qualifies reports whether a host name is one that public authorities certify.
func Qualifies(name string) bool {
	return certmagic.SubjectQualifiesForPublicCert(name) && !certmagic.SubjectIsIP(name)
}

func (a *ACME) noted(_ context.Context, event string, data map[string]any) error {
	names, _ := data["sans"].([]string)
	switch name, _ := data["identifier"].(string); event {
	case "cert_obtained":
		a.config.Log.Info("got a certificate", "name", name)
	case "cert_failed":
		names = []string{name}
		a.config.Log.Error("cannot get a certificate, and will try again; the name must lead to this node on port 443, or on port 80 to --acme-http", "name", name, "error", data["error"])
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range names {
		if managed := a.managed[name]; managed != nil {
			managed.stopWaiting()
		}
	}
	return nil
}

// Want starts to keep a certificate for a name, if it is in use. The channel closes
// when it is no longer worth waiting for; it is nil for a name that gets none.
func (a *ACME) Want(name string) <-chan struct{} {
	if !Qualifies(name) || !a.config.InUse(name) {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.managed[name] == nil {
		ctx, stop := context.WithCancel(a.ctx)
		waiting, stopWaiting := context.WithTimeout(ctx, firstWait)
		a.managed[name] = &managedName{stop, waiting, stopWaiting}
		go a.obtain(ctx, name)
	}
	return a.managed[name].waiting.Done()
}

// obtain goes on until the name's certificate is in the cache, which then renews it,
// or ctx ends. certmagic retries when the authority fails, but not when the store does.
func (a *ACME) obtain(ctx context.Context, name string) {
	for pause := firstRetry; len(a.cache.AllMatchingCertificates(name)) == 0; pause = min(2*pause, lastRetry) {
		err := a.magic.ObtainCertAsync(ctx, name) // it does nothing if one is stored
		if err == nil {
			err = a.magic.ManageAsync(ctx, []string{name})
		}
		if err != nil && ctx.Err() == nil {
			a.config.Log.Error("cannot get a certificate, and will try again", "name", name, "error", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// Certificate returns the name's certificate, or nil.
func (a *ACME) Certificate(ctx context.Context, name string) *tls.Certificate {
	if settled := a.Want(name); settled != nil {
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
	for _, found := range a.cache.AllMatchingCertificates(name) {
		if !found.Expired() {
			return &found.Certificate
		}
	}
	return nil
}

// Challenge answers a handshake that offers only ChallengeProtocol, for any node of the cluster.
func (a *ACME) Challenge(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if !a.config.InUse(hello.ServerName) {
		return nil, errors.New("an ACME challenge for a name that is not in use")
	}
	return a.magic.GetCertificate(hello)
}

// ChallengeHandler answers the authority's HTTP requests likewise, and leaves the rest to other.
func (a *ACME) ChallengeHandler(other http.Handler) http.Handler {
	challenges := a.issuers[0].HTTPChallengeHandler(other)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.config.InUse(wire.HostOnly(r.Host)) {
			challenges.ServeHTTP(w, r)
		} else {
			other.ServeHTTP(w, r)
		}
	})
}

// Run stops the renewals for names that are no longer in use, and all once ctx ends.
func (a *ACME) Run(ctx context.Context) {
	defer a.storage.unlockAll(ctx)
	defer a.cache.Stop()
	defer a.cancel()
	tidy, clean := time.NewTicker(tidyInterval), time.NewTicker(24*time.Hour)
	defer tidy.Stop()
	defer clean.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tidy.C:
			a.forgetUnused()
		case <-clean.C:
			// It logs its failures.
			_ = certmagic.CleanStorage(ctx, a.storage, certmagic.CleanStorageOptions{Logger: a.magic.Logger, ExpiredCerts: true, ExpiredCertGracePeriod: expiredGrace})
		}
	}
}

func (a *ACME) forgetUnused() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, managed := range a.managed {
		if !a.config.InUse(name) {
			managed.stop()
			delete(a.managed, name)
			a.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: name}})
		}
	}
}
