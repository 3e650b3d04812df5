package main

import "github.com/spf13/cobra"

func sidecarCommands(a *app) []*cobra.Command { return []*cobra.Command{statusCommand(a)} }
