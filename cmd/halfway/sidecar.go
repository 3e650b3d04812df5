package main

import "github.com/spf13/cobra"

func sidecarCommands(*app) []*cobra.Command { return nil }
