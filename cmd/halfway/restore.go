package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/backup"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/node"
	"example.com/halfway/internal/store/engine"
)

func restoreCommand(a *app) *cobra.Command {
	var target engine.Config
	var dryRun bool
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long: "Fill an empty store, of either engine, from a backup; then start a node on it. The whole file is checked first. " +
			"--data and --store also read HALFWAY_DATA and HALFWAY_STORE.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := readEnvironment(command.Flags()); err != nil {
				return err
			}
			target.Logger = a.logger()
			return restore(command.Context(), a, args[0], target, dryRun)
		},
	}
	flags := command.Flags()
	flags.StringVar(&target.DataDir, "data", credentials.DefaultDataDir(), "the `folder` to restore into")
	flags.StringVar(&target.URL, "store", "", "the postgres:// `URL` to restore into instead")
	flags.BoolVar(&dryRun, "dry-run", false, "only check the file")
	return command
}

func restore(ctx context.Context, a *app, path string, target engine.Config, dryRun bool) error {
	info, err := os.Stat(path)
	if err != nil && path != "-" {
		return fault.New(fault.Invalid, "cannot read the backup: %w", err)
	}
	if err != nil || !info.Mode().IsRegular() {
		return fault.New(fault.Invalid, "%s is not a file; a backup is read twice, to check it first, so save it as one", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return fault.New(fault.Invalid, "cannot read the backup: %w", err)
	}
	defer file.Close()
	meter := a.meter()
	pass := func(verb string) io.Reader {
		return &meteredReader{ctx: ctx, from: io.NewSectionReader(file, 0, info.Size()), meter: meter, verb: verb, total: info.Size()}
	}

	summary, err := backup.Check(pass("Checked"))
	if err == nil && !dryRun {
		summary, err = node.Restore(ctx, target, pass("Restored"))
	}
	if meter.clear(); err != nil {
		return interrupted(ctx, err)
	}
	what := fmt.Sprintf("%d records (%s), as of %s", summary.Records, showSize(summary.Bytes), showTime(summary.Taken, ""))
	if dryRun {
		return a.printLine(backupResult{path, summary}, "%s is sound: %s.", path, what)
	}
	return a.printLine(backupResult{path, summary}, "Restored %s. Start a node on this store with the same --host as before.", what)
}
