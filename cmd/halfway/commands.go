package main

import "github.com/spf13/cobra"

func relayCommands(a *app) []*cobra.Command {
	return append([]*cobra.Command{exposeCommand(a), connectCommand(a), lsCommand(a)}, doctorCommands(a)...)
}

func operatorCommands(a *app) []*cobra.Command {
	return append(backupCommands(a), versionCommands(a)...)
}
