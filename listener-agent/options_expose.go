package listener

import (
	"crypto/tls"
	"net/netip"
	"strings"
	"time"

	"example.com/halfway/internal/httplink"
)

// DefaultResponseTimeout is how long an HTTP target may take to begin its answer.
const DefaultResponseTimeout = 5 * time.Minute

// Public admits callers without a key: at Endpoint.URL for an HTTP target, and
// otherwise at Endpoint.PublicPort. The key needs the publish right.
func Public() Option { return func(s *settings) { s.listen.Front.Public = true } }

// PublicPort is Public, on a chosen one of the node's public ports.
func PublicPort(port int) Option {
	return func(s *settings) { s.listen.Front.Public, s.listen.Front.Port = true, port }
}

// AllowFrom admits callers without an agent only from these ranges.
func AllowFrom(ranges ...netip.Prefix) Option {
	return func(s *settings) { s.listen.Front.Allow = append(s.listen.Front.Allow, ranges...) }
}

// ProxyProtocol has Expose tell a TCP or UDP target its caller's address, in version 1
// or 2 of the PROXY protocol. UDP needs 2, and gets the header with every datagram.
func ProxyProtocol(version int) Option { return func(s *settings) { s.proxyProtocol = version } }

// forHTTP returns an option that Expose refuses for other targets, by its flag's name.
func forHTTP(flag string, set func(*settings)) Option {
	return func(s *settings) {
		s.httpOnly = flag
		set(s)
	}
}

// Domain serves an HTTP target at a host name too, which the key must be allowed.
func Domain(name string) Option {
	return forHTTP("--domain", func(s *settings) { s.listen.Front.Domain = strings.TrimSuffix(strings.ToLower(name), ".") })
}

// HostHeader sends an HTTP target this host in place of the caller's. "rewrite" stands
// for the target's own address.
func HostHeader(host string) Option {
	return forHTTP("--host-header", func(s *settings) { s.http.Host = host })
}

// BasicAuthFile admits to an HTTP target only the users in a file of USER:PASSWORD
// lines. A password may be a bcrypt hash. The file is read once.
func BasicAuthFile(path string) Option {
	return forHTTP("--basic-auth-file", func(s *settings) { s.passwordsFile, s.listen.Front.Password = path, true })
}

// ResponseTimeout replaces DefaultResponseTimeout. 0 is none.
func ResponseTimeout(timeout time.Duration) Option {
	return forHTTP("--response-timeout", func(s *settings) { s.http.ResponseTimeout = max(timeout, 0) })
}

// TargetTLS says how to trust an https target. The default is by the system's roots.
func TargetTLS(config *tls.Config) Option {
	return forHTTP("--target-ca or --target-insecure", func(s *settings) { s.http.TLS = config })
}

// Intercept puts a transport before an HTTP target. It is for the inspector.
func Intercept(wrap func(httplink.Transport) httplink.Transport) Option {
	return forHTTP("--inspect", func(s *settings) { s.intercept = wrap })
}
