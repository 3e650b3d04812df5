package main

import "github.com/spf13/cobra"

func versionCommands(*app) []*cobra.Command { return nil }
