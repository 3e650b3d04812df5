package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"example.com/halfway/internal/node"
)

func publicFlags(flags *pflag.FlagSet, config *node.PublicConfig) {
	flags.Var(&config.Ports, "public-ports", "the TCP and UDP ports that listeners may claim")
	flags.UintVar(&config.MaxCallers, "max-callers", 0,
		fmt.Sprintf("the `number` of connections and requests that callers without an agent may have open (default %d, if descriptors allow)", node.DefaultMaxCallers))
	durationVar(flags, &config.StallTimeout, "stall-timeout", node.DefaultStallTimeout, "how long a caller of an HTTP endpoint may hold up a body; 0 is for ever")
	durationVar(flags, &config.IdleTimeout, "port-idle-timeout", node.DefaultIdleTimeout, "how long a connection to a public port may carry nothing; 0 is for ever")
}
