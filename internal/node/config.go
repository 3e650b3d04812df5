package node

import (
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
)

// Config is what `halfway serve` was told.
type Config struct {
	Listen []string
	Hosts  []string // NAME or NAME:PORT; the first goes into connection strings
	Admin  string

	DataDir   string
	StoreURL  string // empty for the embedded store
	Advertise string

	AllowPlaintext []netip.Prefix // besides loopback
	TrustedProxies []netip.Prefix

	OperatorSecret string
	ApplyFile      string
	DrainTimeout   time.Duration

	Public PublicConfig
	TLS    TLSConfig
	Watch  WatchConfig

	Version string // the program's, as `node list` shows it
	Log     *slog.Logger
}

// host is a name that clients dial, with its port.
type host struct {
	name string
	port int
}

func (h host) String() string { return net.JoinHostPort(h.name, strconv.Itoa(h.port)) }

func parseHosts(texts []string, defaultPort int) ([]host, error) {
	hosts := make([]host, len(texts))
	for i, text := range texts {
		h := host{wire.HostOnly(text), defaultPort}
		usable := true
		if _, port, err := net.SplitHostPort(text); err == nil {
			number, err := strconv.ParseUint(port, 10, 16)
			h.port, usable = int(number), err == nil && number > 0
		}
		if _, err := names.ParseDomain(strings.ReplaceAll(h.name, "_", "x")); !usable || err != nil && net.ParseIP(h.name) == nil {
			return nil, fault.New(fault.Invalid, "--host %q is not NAME or NAME:PORT; write it like relay.example.com:7443, with no scheme", text)
		}
		hosts[i] = h
	}
	return hosts, nil
}

// hostNames returns the node's names without ports, loopback's included.
func (n *Node) hostNames() []string {
	all := []string{"localhost", "127.0.0.1", "::1"}
	for _, h := range n.hosts {
		if !slices.Contains(all, h.name) {
			all = append(all, h.name)
		}
	}
	return all
}

// ports returns every port that a client may dial.
func (n *Node) ports() []int {
	var all []int
	for _, h := range n.hosts {
		all = append(all, h.port)
	}
	for _, l := range n.listeners {
		all = append(all, addressOf(l).Port)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func addressOf(l net.Listener) *net.TCPAddr {
	addr, _ := l.Addr().(*net.TCPAddr)
	return addr
}
