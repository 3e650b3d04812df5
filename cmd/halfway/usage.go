package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/halfway/internal/sidecar"
)

// usageHint follows an error in a command line, since cobra's own only count arguments.
func usageHint(command *cobra.Command) string {
	hint := "See: " + command.CommandPath() + " --help"
	if command.HasSubCommands() {
		return hint
	}
	if example, _, _ := strings.Cut(command.Example, "\n"); example != "" {
		hint = "Example: " + strings.TrimSpace(example) + "\n" + hint
	}
	return "Usage: " + command.UseLine() + "\n" + hint
}

// parent returns a command that only holds others, and refuses an unknown one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: refuseAsParent, RunE: func(*cobra.Command, []string) error { return nil }}
	command.AddCommand(children...)
	return command
}

func refuseAsParent(command *cobra.Command, args []string) error {
	var verbs []string
	for _, child := range command.Commands() {
		verbs = append(verbs, child.Name())
	}
	if len(args) == 0 {
		return fmt.Errorf("%s needs a subcommand; choose from %s", command.Name(), strings.Join(verbs, ", "))
	}
	return fmt.Errorf("unknown command %q for %q; choose from %s", args[0], command.CommandPath(), strings.Join(verbs, ", "))
}

// explainFlag names the likely cause of an unknown flag: a wrong subcommand before it, or a slip.
func explainFlag(command *cobra.Command, err error) error {
	unknown, is := errors.AsType[*pflag.NotExistError](err)
	if !is {
		return err
	}
	if command.HasSubCommands() && command.Flags().NArg() > 0 {
		return refuseAsParent(command, command.Flags().Args())
	}
	if nearest := sidecar.NearestFlag(command.Flags(), unknown.GetSpecifiedName()); nearest != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return err
}
