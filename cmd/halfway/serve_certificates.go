package main

import (
	"github.com/spf13/pflag"

	"example.com/halfway/internal/certs"
	"example.com/halfway/internal/node"
)

func certificateFlags(flags *pflag.FlagSet, config *node.TLSConfig) {
	flags.StringVar(&config.CertFile, "tls-cert", "", "a PEM `file` with a public certificate and its chain; reloaded when it changes")
	flags.StringVar(&config.KeyFile, "tls-key", "", "a PEM `file` with that certificate's key")
	flags.StringVar(&config.ACMEEmail, "acme", "", "get public certificates by ACME, agreeing to the authority's terms as this `email`")
	flags.StringVar(&config.ACMEDirectory, "acme-directory", certs.DefaultDirectory, "the `URL` of the ACME authority")
	flags.StringVar(&config.ACMECAFile, "acme-ca", "", "a PEM `file` by which to trust that URL (default: the system's roots)")
	flags.StringVar(&config.ACMEHTTP, "acme-http", "", "an `address` such as :80 for ACME's HTTP challenge, for a node that is not on port 443")
}
