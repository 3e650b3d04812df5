package pgstore

import (
	"net"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

const hardenedHint = "a database on another machine needs TLS and a trusted certificate: " +
	"add sslrootcert=FILE to the URL for a private CA, or sslmode=disable on a network that you trust"

// harden asks for a verified server if the URL leaves this machine and nobody has
// chosen. PostgreSQL's own default would send every secret to whoever answers.
func harden(url string) (_ string, hardened bool) {
	config, err := pgconn.ParseConfig(url)
	if err != nil || strings.Contains(url, "sslmode=") || os.Getenv("PGSSLMODE") != "" {
		return url, false
	}
	remote := func(server *pgconn.FallbackConfig) bool {
		network, _ := pgconn.NetworkAddress(server.Host, server.Port)
		return network != "unix" && server.Host != "localhost" && !net.ParseIP(server.Host).IsLoopback()
	}
	switch {
	case !slices.ContainsFunc(append(config.Fallbacks, &pgconn.FallbackConfig{Host: config.Host}), remote):
		return url, false
	case strings.Contains(url, "?"):
		return url + "&sslmode=verify-full", true
	default:
		return url + "?sslmode=verify-full", true
	}
}
