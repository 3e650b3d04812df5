package main

import "github.com/spf13/cobra"

func listenCommands(*app) []*cobra.Command { return nil }
