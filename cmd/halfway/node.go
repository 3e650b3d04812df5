package main

import "github.com/spf13/cobra"

func nodeCommands(*app) []*cobra.Command { return nil }
