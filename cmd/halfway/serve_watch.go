package main

import (
	"github.com/spf13/pflag"

	"example.com/halfway/internal/node"
)

func watchFlags(*pflag.FlagSet, *node.WatchConfig) {}
