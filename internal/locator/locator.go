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

	"example.com/halfway/internal/fault"
)

// Locator is a place to dial or listen.
type Locator struct {
	Scheme  string // "tcp" or "unix"
	Address string
}

// Parse reads PORT, HOST:PORT, tcp://HOST:PORT or unix://PATH. A missing host is loopback.
func Parse(text, loopback string) (Locator, error) {
	scheme, address, found := strings.Cut(strings.TrimSpace(text), "://")
	if !found {
		scheme, address = "tcp", scheme
	}
	switch scheme = strings.ToLower(scheme); scheme {
	case "unix":
		if address != "" {
			return Locator{scheme, address}, nil
		}
	case "tcp":
		if address = strings.TrimSuffix(address, "/"); !strings.Contains(address, ":") {
			address = ":" + address
		}
		host, port, err := net.SplitHostPort(address)
		if number, badPort := strconv.ParseUint(port, 10, 16); err == nil && badPort == nil {
			return Locator{scheme, net.JoinHostPort(cmp.Or(host, loopback), strconv.FormatUint(number, 10))}, nil
		}
	}
	return Locator{}, fault.New(fault.Invalid, "%.200q is not an address; write a port such as 5432, HOST:PORT, or unix:///path/to/socket", text)
}

// Port is the port's number, or "" for a Unix socket.
func (l Locator) Port() string {
	if l.Scheme == "unix" {
		return ""
	}
	_, port, _ := net.SplitHostPort(l.Address)
	return port
}

// Listen binds the address. A Unix socket is for this user alone, and replaces one
// that a killed process left behind.
func (l Locator) Listen(ctx context.Context) (net.Listener, error) {
	if l.Scheme == "unix" {
		if info, err := os.Lstat(l.Address); err == nil && info.Mode().Type() == fs.ModeSocket {
			if conn, err := new(net.Dialer).DialContext(ctx, l.Scheme, l.Address); err == nil {
				_ = conn.Close()
			} else if errors.Is(err, syscall.ECONNREFUSED) {
				_ = os.Remove(l.Address)
			}
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, l.Scheme, l.Address)
	if err == nil && l.Scheme == "unix" && !strings.HasPrefix(l.Address, "@") {
		if err = os.Chmod(l.Address, 0o600); err != nil {
			_ = listener.Close()
		}
	}
	if err != nil {
		return nil, fault.New(fault.Conflict, "%w; choose another local address", err)
	}
	return listener, nil
}
