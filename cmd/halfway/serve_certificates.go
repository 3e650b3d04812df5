package main

import (
	"github.com/spf13/pflag"

	"example.com/halfway/internal/node"
)

func certificateFlags(*pflag.FlagSet, *node.TLSConfig) {}
