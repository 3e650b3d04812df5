package client

import (
	"log/slog"
	"time"

	"example.com/halfway/internal/agent"
)

// Option changes how a Client connects.
type Option func(*settings)

type settings struct {
	link    agent.Options
	pins    []string
	log     *slog.Logger
	session *agent.Session
}

func newSettings(options []Option) settings {
	s := settings{log: slog.New(slog.DiscardHandler)}
	for _, option := range options {
		option(&s)
	}
	return s
}

// Pin admits only listeners with one of these fingerprints, so that not even the
// node can put another in their place.
func Pin(fingerprints ...string) Option {
	return func(s *settings) { s.pins = append(s.pins, fingerprints...) }
}

// NoDirect keeps every link relayed: no address is revealed and no port opened.
func NoDirect() Option { return func(s *settings) { s.link.NoDirect = true } }

// WebSocketOnly never tries the faster spliced carrier.
func WebSocketOnly() Option { return func(s *settings) { s.link.WebSocket = true } }

// OfflineGrace sets how long links outlive an unreachable node. The default is an hour.
func OfflineGrace(grace time.Duration) Option {
	return func(s *settings) { s.link.OfflineGrace = max(grace, 1) }
}

// Logger receives reconnections and failures. By default nothing is logged.
func Logger(log *slog.Logger) Option { return func(s *settings) { s.log = log } }

// OnSession shares a control channel, in place of the credentials. It is for the sidecar.
func OnSession(session *agent.Session) Option { return func(s *settings) { s.session = session } }
