package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/wait"
)

const (
	// DefaultDirectory is Let's Encrypt's.
	DefaultDirectory = certmagic.LetsEncryptProductionCA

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
	answers *answers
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
	log := libraryLogger(config.Log)
	a.cache = certmagic.NewCache(certmagic.CacheOptions{
		Logger: log, GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return a.magic, nil },
	})
	a.magic = certmagic.New(a.cache, certmagic.Config{Storage: a.storage, Logger: log, OnEvent: a.noted, OCSP: certmagic.OCSPConfig{DisableStapling: true}})

	// One issuer for each challenge, tried in turn, since they listen at different
	// addresses. certmagic finds each address taken, and leaves the answering to the node.
	issuerAt := func(at *net.TCPAddr, overHTTP bool) *certmagic.ACMEIssuer {
		return certmagic.NewACMEIssuer(a.magic, certmagic.ACMEIssuer{
			CA: config.Directory, Email: config.Email, Agreed: true, TrustedRoots: config.Roots, Logger: log,
			ListenHost: at.IP.String(), AltHTTPPort: at.Port, AltTLSALPNPort: at.Port, DisableHTTPChallenge: !overHTTP, DisableTLSALPNChallenge: overHTTP,
		})
	}
	overTLS := issuerAt(config.TLS, false)
	if a.magic.Issuers = []certmagic.Issuer{overTLS}; config.HTTP != nil {
		a.magic.Issuers = []certmagic.Issuer{issuerAt(config.HTTP, true), overTLS}
	}
	a.answers = newAnswers(a.cache, a.storage, log, overTLS.CA, overTLS.TestCA)
	return a
}

// libraryLogger passes certmagic's warnings on, a few of each kind a minute: it logs
// every handshake that asks for a challenge, and anyone can make one.
func libraryLogger(log *slog.Logger) *zap.Logger {
	const perMinute = 10
	warnings := zapcore.AddSync(slog.NewLogLogger(log.Handler(), slog.LevelWarn).Writer())
	core := zapcore.NewCore(zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "}), warnings, zap.WarnLevel)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Minute, perMinute, 0))
}

// Qualifies reports whether the authority at a directory may certify a host name. A
// private one is there for names such as relay.internal, which Let's Encrypt refuses.
func Qualifies(directory, name string) bool {
	if directory == DefaultDirectory && (!certmagic.SubjectQualifiesForPublicCert(name) || !strings.Contains(name, ".")) {
		return false
	}
	return certmagic.SubjectQualifiesForCert(name) && !certmagic.SubjectIsIP(name) && !strings.HasSuffix("."+name, ".localhost")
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
	if !Qualifies(a.config.Directory, name) || !a.config.InUse(name) {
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
		if !wait.Sleep(ctx, pause) {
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
			options := certmagic.CleanStorageOptions{Logger: a.magic.Logger, ExpiredCerts: true, ExpiredCertGracePeriod: expiredGrace}
			if err := certmagic.CleanStorage(ctx, a.storage, options); err != nil && ctx.Err() == nil {
				a.config.Log.Warn("cannot remove expired certificates; trying again tomorrow", "error", err)
			}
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
