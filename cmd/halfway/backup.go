package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/backup"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/node"
	"example.com/halfway/internal/store/engine"
)

func backupCommands(a *app) []*cobra.Command {
	return []*cobra.Command{backupCommand(a), restoreCommand(a)}
}

// backupResult is what both commands print.
type backupResult struct {
	File string `json:"file"`
	backup.Summary
}

func backupCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save everything that a running node stores",
		Long: "Save everything that a running node stores: its CA, keys, entities and messages, as they were at one moment. " +
			"It needs the operator's key. FILE holds every secret, unencrypted; - is standard output.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			path := args[0]
			if path == "-" && isTerminal(a.stdout) {
				return fault.New(fault.Invalid, "a backup holds secrets and is not text; name a file, or pipe it to a command")
			}
			summary, err := takeBackup(command.Context(), a, path)
			if err != nil || path == "-" {
				return interrupted(command.Context(), err)
			}
			return a.printLine(backupResult{path, summary}, "Saved %d records (%s) in %s.", summary.Records, showSize(summary.Bytes), path)
		},
	}
}

func takeBackup(ctx context.Context, a *app, path string) (summary backup.Summary, err error) {
	n, err := a.node()
	if err != nil {
		return summary, err
	}
	defer n.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.Origin()+node.BackupPath, nil)
	if err != nil {
		return summary, err
	}
	response, err := n.Do(request)
	if err != nil {
		return summary, err
	}
	defer response.Body.Close()
	if err := dial.ResponseError(response); err != nil {
		return summary, err
	}

	body := &meteredReader{ctx: ctx, from: response.Body, meter: a.meter(), verb: "Saved"}
	defer body.meter.clear()
	if path == "-" {
		summary, err = backup.Check(io.TeeReader(body, a.stdout))
	} else {
		summary, err = backup.Save(path, body)
	}
	if body.failure != nil {
		err = fault.New(fault.Unavailable, "the backup broke off after %s (%w); the node's log may say why; run it again", showSize(body.count), body.failure)
	}
	return summary, err
}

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

// interrupted names the cause of an error that followed a signal.
func interrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fault.New(fault.Unavailable, "interrupted before it was done; run it again")
	}
	return err
}

// meteredReader shows progress, and stops when ctx ends.
type meteredReader struct {
	ctx          context.Context
	from         io.Reader
	meter        *meter
	verb         string
	count, total int64 // total is 0 if unknown
	failure      error // of from
}

func (r *meteredReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.from.Read(p)
	if r.count += int64(n); err != nil && err != io.EOF {
		r.failure = err
	}
	r.meter.show(func() string {
		if r.total == 0 {
			return fmt.Sprintf("%s %s so far", r.verb, showSize(r.count))
		}
		return fmt.Sprintf("%s %d%% of %s", r.verb, 100*r.count/r.total, showSize(r.total))
	})
	return n, err
}

func showSize(size int64) string {
	if size < 1e6 {
		return fmt.Sprintf("%.1f kB", float64(size)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(size)/1e6)
}
