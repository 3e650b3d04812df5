package main

import (
	"github.com/spf13/pflag"

	"example.com/halfway/internal/node"
)

func watchFlags(flags *pflag.FlagSet, config *node.WatchConfig) {
	flags.StringVar(&config.AuditLog, "audit-log", "", "a `file` for the audit log, as JSON lines (default: the node's own log)")
	flags.StringSliceVar(&config.AdminHosts, "admin-host", nil, "a further `name` by which browsers reach the console; repeatable")
	flags.UintVar(&config.MetricsEntities, "metrics-entities", node.DefaultMetricsEntities, "how many entities, the fullest first, have series of their own in /metrics")
}
