package main

import (
	"slices"

	"github.com/spf13/cobra"
)

func relayCommands(a *app) []*cobra.Command {
	return slices.Concat(
		[]*cobra.Command{exposeCommand(a), connectCommand(a), inspectCommand(a), lsCommand(a)},
		proxyCommands(a), listenCommands(a), sidecarCommands(a), doctorCommands(a))
}

func operatorCommands(a *app) []*cobra.Command {
	return slices.Concat([]*cobra.Command{consoleCommand(a)}, nodeCommands(a), backupCommands(a), versionCommands(a))
}
