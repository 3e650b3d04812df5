package main

import (
	"crypto/tls"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/inspect"
	"example.com/halfway/internal/textfile"
	listener "example.com/halfway/listener-agent"
)

// exposeFlags are all the settings of `expose`.
type exposeFlags struct {
	listenerFlags

	public        bool
	port          uint16
	domain        string
	allowIP       []netip.Prefix
	proxyProtocol string

	hostHeader      string
	basicAuthFile   string
	responseTimeout time.Duration
	targetCA        string
	targetInsecure  bool

	inspect        bool
	inspectAddress string
	inspectMemory  schema.Size
}

func (f *exposeFlags) add(flags *pflag.FlagSet) {
	f.listenerFlags.add(flags)
	flags.BoolVar(&f.public, "public", false, "admit callers without a key; the key needs the publish right")
	flags.Uint16Var(&f.port, "port", 0, "the public `port` of a TCP or UDP target (default: a free one)")
	flags.StringVar(&f.domain, "domain", "", "serve an HTTP target at this host `name` too")
	flags.Var((*prefixes)(&f.allowIP), "allow-ip", "admit callers without an agent only from these addresses; repeatable")
	flags.StringVar(&f.proxyProtocol, "proxy-protocol", "", "tell a TCP or UDP target its caller's address in the PROXY protocol: `v1|v2`")

	flags.StringVar(&f.hostHeader, "host-header", "", "send an HTTP target this `host`, or with \"rewrite\" its own (default: the caller's)")
	flags.StringVar(&f.basicAuthFile, "basic-auth-file", "", "admit only the users in this `file` of USER:PASSWORD lines")
	durationVar(flags, &f.responseTimeout, "response-timeout", listener.DefaultResponseTimeout, "how long an HTTP target may take to begin its answer; 0 is for ever")
	flags.StringVar(&f.targetCA, "target-ca", "", "trust the certificates in this `file` for an https target (default: the system's)")
	flags.BoolVar(&f.targetInsecure, "target-insecure", false, "accept any certificate from an https target")

	flags.BoolVar(&f.inspect, "inspect", false, "keep recent HTTP exchanges, for a page on this machine and the inspect command")
	flags.StringVar(&f.inspectAddress, "inspect-address", "", "the loopback `address` of that page (default: port 4040, or a free one)")
	flags.TextVar(&f.inspectMemory, "inspect-memory", schema.Size(inspect.DefaultMemory), "the `size` within which those exchanges are kept")
}

func (f *exposeFlags) options(a *app) ([]listener.Option, error) {
	options, err := f.listenerFlags.options(a)
	if err != nil {
		return nil, err
	}
	add := func(wanted bool, option listener.Option) {
		if wanted {
			options = append(options, option)
		}
	}
	version, known := map[string]int{"": 0, "1": 1, "2": 2}[strings.TrimPrefix(strings.ToLower(f.proxyProtocol), "v")]
	switch {
	case !known:
		return nil, fault.New(fault.Invalid, "--proxy-protocol %q is neither v1 nor v2", f.proxyProtocol)
	case f.port != 0 && !f.public:
		return nil, fault.New(fault.Invalid, "--port opens the target to callers without a key; add --public if you mean that")
	case !f.inspect && (f.inspectAddress != "" || f.inspectMemory != inspect.DefaultMemory):
		return nil, fault.New(fault.Invalid, "--inspect-address and --inspect-memory need --inspect")
	case f.inspectMemory < inspect.MinMemory:
		return nil, fault.New(fault.Invalid, "--inspect-memory must be at least %s", schema.Size(inspect.MinMemory))
	}
	trust, err := f.targetTLS()
	add(f.public, listener.Public())
	add(f.port != 0, listener.PublicPort(int(f.port)))
	add(f.domain != "", listener.Domain(f.domain))
	add(f.allowIP != nil, listener.AllowFrom(f.allowIP...))
	add(version != 0, listener.ProxyProtocol(version))
	add(f.hostHeader != "", listener.HostHeader(f.hostHeader))
	add(f.basicAuthFile != "", listener.BasicAuthFile(f.basicAuthFile))
	add(f.responseTimeout != listener.DefaultResponseTimeout, listener.ResponseTimeout(f.responseTimeout))
	add(trust != nil, listener.TargetTLS(trust))
	return options, err
}

func (f *exposeFlags) targetTLS() (*tls.Config, error) {
	switch {
	case f.targetInsecure && f.targetCA != "":
		return nil, fault.New(fault.Invalid, "--target-insecure would ignore --target-ca; pass one of them")
	case f.targetInsecure:
		return &tls.Config{InsecureSkipVerify: true}, nil
	case f.targetCA == "":
		return nil, nil
	}
	roots, err := textfile.ReadRoots(f.targetCA)
	if err != nil {
		return nil, fault.New(fault.Invalid, "--target-ca: %w", err)
	}
	return &tls.Config{RootCAs: roots}, nil
}
