package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

func applyCommand(a *app) *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "apply FILE",
		Short: "Create and update entities from a file",
		Long: `Create and update entities from a file, or from standard input if FILE is -.

The file is what export prints, or the Config.json of Microsoft's emulator. The
entities that it names come to be as it says; no entity is deleted.`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			input := a.stdin
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return fault.New(fault.Invalid, "%w", err)
				}
				defer func() { _ = file.Close() }()
				input = file
			}
			manifest, err := schema.ReadManifest(input)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			changes, err := call[[]schema.Change](command.Context(), a, http.MethodPost, fmt.Sprintf("%s?dryRun=%t", schema.ApplyPath, dryRun), manifest)
			if err != nil {
				return err
			}
			return a.print(changes, func(w io.Writer) {
				for _, change := range changes {
					fmt.Fprintln(w, strings.TrimSpace(fmt.Sprintf("%s\t%s\t%s\t%s", change.Action, change.Kind, printable(change.Path), strings.Join(change.Settings, ", "))))
				}
				if dryRun {
					fmt.Fprintf(w, "Would make %s.\n", plural(len(changes), "change"))
				} else {
					fmt.Fprintf(w, "Made %s.\n", plural(len(changes), "change"))
				}
			})
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "check the file and show what would change")
	return command
}

func exportCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "export [PATH]",
		Short: "Print the entities, without their messages, as a file for apply",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			manifest, err := call[schema.Manifest](command.Context(), a, http.MethodGet, schema.ExportPath+"?"+url.Values{"under": args}.Encode(), nil)
			if err != nil {
				return err
			}
			encoder := json.NewEncoder(a.stdout)
			if encoder.SetEscapeHTML(false); !a.json {
				encoder.SetIndent("", "  ")
			}
			return encoder.Encode(manifest)
		},
	}
}
