// Package locator reads the addresses that people give for targets and local ports.
package locator

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/halfway/internal/fault"
)

// The schemes.
const (
	TCP   = "tcp"
	UDP   = "udp"
	Unix  = "unix"
	HTTP  = "http"
	HTTPS = "https"
	H2C   = "h2c" // HTTP/2 without TLS
)

// DialTimeout is how long a target has to accept a connection.
const DialTimeout = 10 * time.Second

// Locator is a place to dial or listen.
type Locator struct {
	Scheme  string
	Address string
}

// Parse reads PORT, HOST:PORT, unix://PATH or SCHEME://HOST:PORT. A missing host is
// loopback, and an HTTP URL may leave out its port.
func Parse(text, loopback string) (Locator, error) {
	scheme, address, found := strings.Cut(strings.TrimSpace(text), "://")
	if !found {
		scheme, address = TCP, scheme
	}
	l := Locator{Scheme: strings.ToLower(scheme)}
	if l.Scheme == Unix && address != "" {
		return Locator{Unix, address}, nil
	}
	address = strings.TrimSuffix(address, "/")
	if strings.ContainsAny(address, "/?#@") && l.IsHTTP() {
		return Locator{}, fault.New(fault.Invalid, "an HTTP address takes no path, query or password; write it like %s://localhost:8080, and have callers add the path", l.Scheme)
	}
	if strings.Trim(address, "0123456789") == "" {
		address = ":" + address
	} else if l.IsHTTP() && strings.LastIndexByte(address, ':') <= strings.LastIndexByte(address, ']') {
		address += ":" + l.usualPort()
	}
	host, port, err := net.SplitHostPort(address)
	number, badPort := strconv.ParseUint(port, 10, 16)
	if err != nil || badPort != nil || l.Scheme != TCP && l.Scheme != UDP && !l.IsHTTP() {
		return Locator{}, fault.New(fault.Invalid,
			"%.200q is not an address; write a port such as 5432, HOST:PORT, or a tcp://, udp://, unix://, http://, https:// or h2c:// URL", text)
	}
	l.Address = net.JoinHostPort(cmp.Or(host, loopback), strconv.FormatUint(number, 10))
	return l, nil
}

// IsHTTP reports whether some form of HTTP is spoken there.
func (l Locator) IsHTTP() bool { return l.Scheme == HTTP || l.Scheme == HTTPS || l.Scheme == H2C }

func (l Locator) usualPort() string {
	if l.Scheme == HTTPS {
		return "443"
	}
	return "80"
}

// Authority is the address as a Host header has it.
func (l Locator) Authority() string { return strings.TrimSuffix(l.Address, ":"+l.usualPort()) }

func (l Locator) network() string {
	if l.IsHTTP() {
		return TCP
	}
	return l.Scheme
}

// keepAlive is off on loopback, where no peer vanishes unnoticed: it costs four
// system calls for each connection.
func (l Locator) keepAlive() time.Duration {
	host, _, _ := net.SplitHostPort(l.Address)
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return -1
	}
	return 0
}

// Dial connects to the address, without any TLS.
func (l Locator) Dial(ctx context.Context) (net.Conn, error) {
	dialer := net.Dialer{Timeout: DialTimeout, KeepAlive: l.keepAlive()}
	// UDP cannot tell which of a name's addresses is served, and IPv4 is the likelier.
	if l.Scheme == UDP {
		if conn, err := dialer.DialContext(ctx, "udp4", l.Address); err == nil {
			return conn, nil
		}
	}
	return dialer.DialContext(ctx, l.network(), l.Address)
}

// Port is the port's number, or "" for a Unix socket.
func (l Locator) Port() string {
	if l.Scheme == Unix {
		return ""
	}
	_, port, _ := net.SplitHostPort(l.Address)
	return port
}

// Listen binds the address. A Unix socket is for this user alone, and replaces one
// that a killed process left behind.
func (l Locator) Listen(ctx context.Context) (net.Listener, error) {
	if l.Scheme == Unix {
		if info, err := os.Lstat(l.Address); err == nil && info.Mode().Type() == fs.ModeSocket {
			if conn, err := l.Dial(ctx); err == nil {
				_ = conn.Close()
			} else if errors.Is(err, syscall.ECONNREFUSED) {
				_ = os.Remove(l.Address)
			}
		}
	}
	listener, err := (&net.ListenConfig{KeepAlive: l.keepAlive()}).Listen(ctx, l.network(), l.Address)
	if err == nil && l.Scheme == Unix && !strings.HasPrefix(l.Address, "@") {
		if err = os.Chmod(l.Address, 0o600); err != nil {
			_ = listener.Close()
		}
	}
	if err != nil {
		return nil, errUnbound(err)
	}
	return listener, nil
}

// ListenUDP binds the address for datagrams.
func (l Locator) ListenUDP(ctx context.Context) (*net.UDPConn, error) {
	conn, err := new(net.ListenConfig).ListenPacket(ctx, UDP, l.Address)
	if err != nil {
		return nil, errUnbound(err)
	}
	return conn.(*net.UDPConn), nil
}

func errUnbound(err error) error {
	return fault.New(fault.Conflict, "%w; choose another local address", err)
}
