package main

import "github.com/spf13/cobra"

func messagingCommands(*app) []*cobra.Command { return nil }
