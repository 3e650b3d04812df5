package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/cluster"
	"example.com/halfway/internal/node"
)

func nodeCommand(a *app) *cobra.Command {
	return parent("node", "List the nodes of a cluster (operator only)", &cobra.Command{
		Use:   "list",
		Short: "List the running nodes, and the namespaces whose entities each owns",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			list, err := call[[]cluster.Status](command.Context(), a, http.MethodGet, node.NodesPath, nil)
			if err != nil {
				return err
			}
			return a.print(list, func(w io.Writer) {
				fmt.Fprintln(w, "ID\tHOST\tADDRESS\tSTATE\tVERSION\tSTARTED\tNAMESPACES")
				for _, member := range list {
					state := "ready"
					if member.Leaving {
						state = "leaving"
					} else if member.Unreachable {
						state = "unreachable"
					}
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", printable(member.ID), printable(member.Host), printable(member.Address),
						state, printable(member.Version), showTime(member.Started, ""), printable(strings.Join(member.Namespaces, ",")))
				}
			})
		},
	})
}
