package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"example.com/halfway/internal/certs"
	"example.com/halfway/internal/node"
)

func publicFlags(flags *pflag.FlagSet, config *node.PublicConfig) {
	flags.Var(&config.Ports, "public-ports", "the TCP and UDP ports that listeners may claim")
	flags.UintVar(&config.MaxCallers, "max-callers", 0,
		fmt.Sprintf("the `number` of connections and requests that callers without an agent may have open (default %d, if descriptors allow)", node.DefaultMaxCallers))
	durationVar(flags, &config.StallTimeout, "stall-timeout", node.DefaultStallTimeout, "how long a caller of an HTTP endpoint may hold up a body; 0 is for ever")
	durationVar(flags, &config.IdleTimeout, "port-idle-timeout", node.DefaultIdleTimeout, "how long a connection to a public port may carry nothing; 0 is for ever")
}

func certificateFlags(flags *pflag.FlagSet, config *node.TLSConfig) {
	flags.StringVar(&config.CertFile, "tls-cert", "", "a PEM `file` with a public certificate and its chain; reloaded when it changes")
	flags.StringVar(&config.KeyFile, "tls-key", "", "a PEM `file` with that certificate's key")
	flags.StringVar(&config.ACMEEmail, "acme", "", "get public certificates by ACME, agreeing to the authority's terms as this `email`")
	flags.StringVar(&config.ACMEDirectory, "acme-directory", certs.DefaultDirectory, "the `URL` of the ACME authority")
	flags.StringVar(&config.ACMECAFile, "acme-ca", "", "a PEM `file` by which to trust that URL (default: the system's roots)")
	flags.StringVar(&config.ACMEHTTP, "acme-http", "", "an `address` such as :80 for ACME's HTTP challenge, for a node that is not on port 443")
}

func watchFlags(flags *pflag.FlagSet, config *node.WatchConfig) {
	flags.StringVar(&config.AuditLog, "audit-log", "", "a `file` for the audit log, as JSON lines (default: the node's own log)")
	flags.StringSliceVar(&config.AdminHosts, "admin-host", nil, "a further `name` by which browsers reach the console; repeatable")
	flags.UintVar(&config.MetricsEntities, "metrics-entities", node.DefaultMetricsEntities, "how many entities, the fullest first, have series of their own in /metrics")
}
