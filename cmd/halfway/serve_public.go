package main

import (
	"github.com/spf13/pflag"

	"example.com/halfway/internal/node"
)

func publicFlags(*pflag.FlagSet, *node.PublicConfig) {}
