package main

import (
	"context"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/backup"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/node"
)

// backupResult is what backup and restore print.
type backupResult struct {
	File string `json:"file"`
	backup.Summary
}

func backupCommand(a *app) *cobra.Command {
	var skipDamaged bool
	command := &cobra.Command{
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
			summary, err := takeBackup(command.Context(), a, path, skipDamaged)
			if err != nil || path == "-" {
				return interrupted(command.Context(), err)
			}
			return a.printLine(backupResult{path, summary}, "Saved %d records (%s) in %s.", summary.Records, showSize(summary.Bytes), path)
		},
	}
	command.Flags().BoolVar(&skipDamaged, "skip-damaged", false, "leave out messages that cannot be read; stop senders and receivers first")
	return command
}

func takeBackup(ctx context.Context, a *app, path string, skipDamaged bool) (summary backup.Summary, err error) {
	n, err := a.node()
	if err != nil {
		return summary, err
	}
	defer n.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.Origin()+node.BackupPath, nil)
	if err != nil {
		return summary, err
	}
	if skipDamaged {
		request.URL.RawQuery = node.BackupSkipDamaged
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

// interrupted names the cause of an error that followed a signal.
func interrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fault.New(fault.Unavailable, "interrupted before it was done; run it again")
	}
	return err
}
