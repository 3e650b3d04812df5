package listener

import (
	"log/slog"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/httptarget"
	"example.com/halfway/internal/wire"
)

// Option changes how a name is served.
type Option func(*settings)

type settings struct {
	listen       wire.Listen
	link         agent.Options
	identityFile string
	log          *slog.Logger
	session      *agent.Session

	http          httptarget.Config
	passwordsFile string
	intercept     func(httplink.Transport) httplink.Transport
	proxyProtocol int
	// httpOnly names an option that was given and needs an HTTP target.
	httpOnly string
}

func newSettings(options []Option) *settings {
	s := &settings{log: slog.New(slog.DiscardHandler), http: httptarget.Config{ResponseTimeout: DefaultResponseTimeout}}
	for _, option := range options {
		option(s)
	}
	return s
}

// Listed shows the name in the registry to callers without a key.
func Listed() Option { return func(s *settings) { s.listen.Listed = true } }

// Shared lets several listeners serve the name, if all of them ask for it.
func Shared() Option { return func(s *settings) { s.listen.Shared = true } }

// NoDirect keeps every link relayed: no address is revealed and no port opened.
func NoDirect() Option { return func(s *settings) { s.link.NoDirect = true } }

// WebSocketOnly never tries the faster spliced carrier.
func WebSocketOnly() Option { return func(s *settings) { s.link.WebSocket = true } }

// OfflineGrace sets how long links outlive an unreachable node. The default is an hour.
func OfflineGrace(grace time.Duration) Option {
	return func(s *settings) { s.link.OfflineGrace = max(grace, 1) }
}

// IdentityFile keeps the listener's key in a file, made on first use, so that its
// Fingerprint stays the same. Without it each listener has a new key.
func IdentityFile(path string) Option { return func(s *settings) { s.identityFile = path } }

// Logger receives reconnections and failures. By default nothing is logged.
func Logger(log *slog.Logger) Option { return func(s *settings) { s.log = log } }

// OnSession shares a control channel, in place of the credentials. It is for the sidecar.
func OnSession(session *agent.Session) Option { return func(s *settings) { s.session = session } }
