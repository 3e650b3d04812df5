// Command halfway is the node, the agents and the command line of Halfway.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/fault"
)

// Exit statuses, besides 0.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
)

// heapFloor is counted by the collector but never touched, so it takes no memory.
// With a heap of only a few megabytes, a busy process would collect all the time.
const heapFloor = 16 << 20

func main() {
	floor := make([]byte, heapFloor)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the drain, and the process
	status := run(ctx, &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}, os.Args[1:])
	runtime.KeepAlive(floor)
	os.Exit(status)
}

func run(ctx context.Context, a *app, args []string) int {
	root := rootCommand(a)
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !a.started {
		err = fault.New(fault.Invalid, "%w\n%s", err, usageHint(command))
	}
	a.printError(a.withOperatorHint(err))
	switch {
	case fault.Refused(err):
		return exitRefused
	case fault.CodeOf(err) == fault.Invalid:
		return exitUsage
	default:
		return exitFailed
	}
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "halfway",
		Short:         "Where services and their consumers meet when neither can accept a connection",
		Version:       programVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			// Cobra checks these after this hook, where they would not count as wrong usage.
			err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
			a.started = err == nil
			a.adoptStandardLog()
			return err
		},
	}
	root.SetVersionTemplate("halfway {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlag)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print results and events as JSON, one a line")
	flags.StringVar(&a.profile, "profile", "", "use the credentials saved under this `name`")
	flags.StringVar(&a.namespace, "namespace", "", "act in this `namespace`, with the operator's key")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log in detail")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Relay", exposeCommand(a), connectCommand(a), proxyCommand(a), listenCommand(a), inspectCommand(a), lsCommand(a),
		agentCommand(a), serviceCommand(a), statusCommand(a), doctorCommand(a))
	group("Messaging", messagingCommands(a)...)
	group("Credentials", loginCommand(a), logoutCommand(a), whoamiCommand(a), tokenCommand(a), caCommand(a), keyCommand(a))
	group("Running a node", serveCommand(a), healthCommand(a), consoleCommand(a), namespaceCommand(a), nodeCommand(a),
		backupCommand(a), restoreCommand(a), versionCommand(a))
	return root
}
