package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
)

// These commands give curl and Azure's SDKs what a login gives Halfway's own.

func tokenCommand(a *app) *cobra.Command {
	var life time.Duration
	command := &cobra.Command{
		Use:     "token PATH",
		Short:   "Print a token for PATH and everything beneath it",
		Example: `  curl -H "Authorization: $(halfway token office)" https://localhost:7443/office`,
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			path, err := names.Parse(args[0])
			if err != nil {
				return err
			}
			if a.namespace != "" {
				return fault.New(fault.Invalid, "the operator's tokens work only in the default namespace; sign with a key of that namespace")
			}
			node, err := a.node()
			if err != nil {
				return err
			}
			token, err := node.Token(path.Escaped()+sas.LentSuffix, life)
			if err != nil {
				return err
			}
			return a.printLine(map[string]string{"token": token, "expires": time.Now().Add(life).UTC().Format(time.RFC3339)}, "%s", token)
		},
	}
	durationVar(command.Flags(), &life, "ttl", time.Hour, "how long the token works")
	return command
}

func caCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "ca",
		Short:   "Print the node's ca.pem, by which other programs trust it",
		Example: "  halfway ca > ca.pem",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			authority, err := call[native.Authority](command.Context(), a, http.MethodGet, "/$api/ca", nil)
			if err != nil {
				return err
			}
			return a.print(authority, func(w io.Writer) {
				for line := range strings.Lines(authority.PEM) {
					fmt.Fprintln(w, printable(strings.TrimSpace(line)))
				}
			})
		},
	}
}
